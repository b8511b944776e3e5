"""FEEL and DMN beside the other Python implementations."""
