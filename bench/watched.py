"""`evenkeel serve` with a heartbeat on its event loop: `python -m bench.watched serve`.

Ten times a second it logs the longest gap between two beats. A gap includes the beat's own 2 ms, so no stall is longer.
"""

import asyncio
import gc
import os
from time import monotonic, thread_time

import orjson
import uvloop

from extender import logs, settings
from extender.cli.serve import serve

_BEAT = 0.002
_WINDOW = 0.1


class Heartbeat:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._last = self._window_began = self._collection_began = monotonic()
        self._last_cpu = thread_time()
        self._gap = self._cpu = self._collection = 0.0
        gc.callbacks.append(self._on_collection)
        self._beat()

    def _beat(self) -> None:
        now, cpu = monotonic(), thread_time()
        self._gap, self._cpu = max(self._gap, now - self._last), max(self._cpu, cpu - self._last_cpu)
        self._last, self._last_cpu = now, cpu
        if now - self._window_began > _WINDOW:
            record = {"beat": now, "gap": self._gap, "cpu": self._cpu, "collection": self._collection}
            os.write(1, orjson.dumps(record) + b"\n")
            self._window_began, self._gap, self._cpu, self._collection = now, 0.0, 0.0, 0.0
        self._loop.call_later(_BEAT, self._beat)

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._collection_began = monotonic()
        else:
            self._collection = max(self._collection, monotonic() - self._collection_began)


async def main() -> None:
    chosen = settings.load(os.environ)
    logs.configure(chosen.log_level)
    Heartbeat()
    await serve(chosen)


if __name__ == "__main__":
    uvloop.run(main())
