"""What belongs to the fleet as a whole: heartbeats, maintenance, the outbox, the audit log."""
