"""`matins demo`: a fleet, a service that breaks, and a worker killed at the worst moment."""
