"""The hot cache. No I/O and no clock: on one event loop, a change with no `await` in it needs no lock."""
