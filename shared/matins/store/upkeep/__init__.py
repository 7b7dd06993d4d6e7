"""What the keeper and operators work from: duties, heartbeats, the outbox, the audit log."""
