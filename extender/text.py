"""Showing text that came from a cluster or a file."""


def printable(text: str) -> str:
    """Control characters are spelt out, so that a name can neither start a line nor drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
