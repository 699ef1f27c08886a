"""Faults during a burst and during moves. The tests play a few rounds, and `python -m bench.chaos` plays many."""
