"""Reaching the database: Leafwork's own connections, and those that callers pass in."""
