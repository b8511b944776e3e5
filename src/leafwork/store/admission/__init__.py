"""What a job must pass before it is ready: its unique key, its group, its time and its limits. SQL only."""
