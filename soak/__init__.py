"""Runs random work on real workers while they and PostgreSQL are killed, and checks that nothing is lost."""
