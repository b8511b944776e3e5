"""Claiming, running and completing jobs, and the duties that keep the store moving."""
