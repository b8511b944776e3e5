"""Workers' registration, claims and reports."""
