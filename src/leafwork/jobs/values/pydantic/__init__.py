"""Has pydantic convert its own types. Imported only for an annotation or a value that uses pydantic."""
