"""The files people write: matins.yaml and jobs/*.yaml."""
