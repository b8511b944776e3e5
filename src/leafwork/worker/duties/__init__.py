"""What a worker does besides running jobs."""
