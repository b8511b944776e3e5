"""Has pydantic convert its own types. It is imported only for an annotation or a value that uses it."""
