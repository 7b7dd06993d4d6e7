"""`matins doctor`."""
