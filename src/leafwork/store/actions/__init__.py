"""Finding jobs, and cancelling, pausing, retrying and deleting them."""
