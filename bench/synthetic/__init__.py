"""An invented cluster of any size, and an API server that replays it."""
