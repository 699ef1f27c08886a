"""Evenkeel. Its interface is the command line, the routes, the variables and the annotations; no Python API is public."""

__version__ = "0.1.0"
__all__ = ["__version__"]
