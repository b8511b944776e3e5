"""Running the handler of a claimed job."""
