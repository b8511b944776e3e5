"""Enqueueing, handles and the job-type registry."""
