"""The home of the HTTP API, webhooks and pages. It has no public names."""
