"""Decides which pods move and why, by asking the placement policy. Pure: no I/O and no clock."""
