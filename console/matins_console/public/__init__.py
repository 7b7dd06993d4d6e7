"""The routes that need no token: each request carries its own proof, or learns nothing."""
