"""What belongs to a job: its versions, schedules, status, switches and memory."""
