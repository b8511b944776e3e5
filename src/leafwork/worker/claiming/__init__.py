"""Deciding when to claim and how much, and handing the claimed jobs to the slots."""
