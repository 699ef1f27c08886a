"""An event loop whose time jumps to the next timer."""

import asyncio
import selectors

from extender.pacing import Pacer

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0


class _Jump(selectors.SelectSelector):
    """Where the loop would wait for I/O, the time passes at once."""

    elapsed = 0.0

    def select(self, timeout=None):
        self.elapsed += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jump = _Jump()
        super().__init__(self._jump)

    def time(self):
        return self._jump.elapsed


class VirtualPacer(Pacer):
    """The real one slices work by the real clock, which would make no two runs alike."""

    async def paced(self, items, *, urgent=False):
        for item in items:
            yield item

    async def run(self, steps):
        for _ in steps:
            pass
