"""What the fleet shares through Redis. None of it is work, so losing Redis stops no run."""
