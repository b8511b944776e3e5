"""Converters between annotated values and plain JSON. `jobs.codec` is the way in."""
