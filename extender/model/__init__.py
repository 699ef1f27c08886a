"""Frozen records parsed from API objects. Pure."""
