"""What `matins console` serves over HTTP."""
