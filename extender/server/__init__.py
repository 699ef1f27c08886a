"""Answers the scheduler and the operator, from the cache alone."""
