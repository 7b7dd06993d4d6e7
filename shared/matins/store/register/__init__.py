"""What belongs to a job: its versions, schedules, standing, switches and memory."""
