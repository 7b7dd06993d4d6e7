"""When things fall due: cron, clocks and working days. Pure: the time is always passed in."""
