"""A stored job's state, how it ends, and its deletion."""
