"""Deployed models and their instances."""
