"""Leafwork beside its peers, on servers that the benchmark starts itself."""
