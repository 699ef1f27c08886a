"""Holds today's code to what release 0.1.0 offered and stored. An addition passes; a removal or a rename fails.

The files in `released/` were taken from that release. Add to them, and never edit what is there.
"""
