"""The code that runs inside a skill host. It imports little, so that a host starts quickly."""
