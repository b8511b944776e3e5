"""What keeps a copy that logical replication makes ready to take over."""
