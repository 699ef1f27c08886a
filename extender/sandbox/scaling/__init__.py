"""What cluster-autoscaler would decide, with no I/O and no clock, so that it can also run in virtual time."""
