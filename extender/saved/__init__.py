"""Objects that somebody saved with kubectl, read from files."""
