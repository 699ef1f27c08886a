"""The time, as something that can be passed in."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Clock(NamedTuple):
    """The wall clock in seconds since the epoch, and the event loop's own time, by which it sleeps."""

    now: Callable[[], float] = time.time
    monotonic: Callable[[], float] = time.monotonic
