"""The real rebalancer in a fake cluster, on a virtual clock. `simulation.py` puts the parts together."""
