"""What the command line and the console show: of runs, of jobs and of the fleet."""
