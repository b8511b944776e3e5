"""What the dashboard, the metrics and `doctor` read."""
