"""Keeps long work, and the garbage collector, from holding up the scheduler's calls."""

import asyncio
import ctypes
import gc
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from contextlib import suppress
from time import monotonic, thread_time
from typing import TypeVar

_T = TypeVar("_T")
_IDLE_SLICE = 0.002
_BUSY_SLICE = 0.0002
_BUSY_FOR = 0.1  # After a call, the scheduler is taken to be working through a queue for this long.
_BACK_TO_BACK = 0.005  # While calls come this close together, long work leaves most of the core to them.
_TURNS_A_REQUEST = 5  # Of the event loop. Were we to yield only once, a request would wait for a slice at each.
_SLOW_COLLECTION = 0.002


class Pacer:
    """Runs long work in slices, which are shorter while the scheduler is calling."""

    def __init__(self) -> None:
        self.last_call = float("-inf")  # Set by the verbs, on the monotonic clock.

    async def paced(self, items: Iterable[_T], *, urgent: bool = False) -> AsyncIterator[_T]:
        """Yield the items, and let the event loop run between slices of them.

        `urgent` work never sleeps. A burst of calls brings a burst of watch events, and the cache has to keep up.
        """
        started = monotonic()
        for item in items:
            yield item
            now = monotonic()
            quiet = now - self.last_call
            if now - started > (_BUSY_SLICE if quiet < _BUSY_FOR else _IDLE_SLICE):
                if quiet < _BACK_TO_BACK and not urgent:
                    await asyncio.sleep(0.001)
                else:
                    for _ in range(_TURNS_A_REQUEST):
                        await asyncio.sleep(0)
                started = monotonic()

    async def run(self, steps: Iterable[object]) -> None:
        async for _ in self.paced(steps):
            pass

    async def result(self, steps: Generator[None, None, _T]) -> _T:
        """Runs the steps, and gives what they return."""
        results = []

        def keeping_result() -> Generator[None, None, None]:
            results.append((yield from steps))

        await self.run(keeping_result())
        return results[0]


async def comes_true(check: Callable[[], object], *, within: float) -> bool:
    """Waits a moment for something that a watch event, or the end of a request, is about to bring."""
    deadline = monotonic() + within
    while not check():
        if monotonic() > deadline:
            return False
        await asyncio.sleep(0.002)
    return True


def return_free_memory() -> None:
    """glibc keeps the heap that a list's pages took, 25 MB at 150,000 pods, of which Python's objects use little."""
    with suppress(AttributeError):  # Another C library.
        ctypes.CDLL(None).malloc_trim(0)


def keep_collections_short() -> None:
    """Freeze whatever survives a slow full collection, so that the next one does not walk it again.

    The cache holds no reference cycles, so its records are still freed as soon as they are dropped.
    """
    started = 0.0

    def on_collection(phase: str, info: dict[str, int]) -> None:
        nonlocal started
        if info["generation"] == 2:
            if phase == "start":
                started = thread_time()
            elif thread_time() - started > _SLOW_COLLECTION:
                gc.freeze()

    gc.collect()
    gc.freeze()
    gc.collect()  # Python spaces full collections by the survivors of the last one. Now there are none.
    gc.set_threshold(700, 3, 1)  # By default a full collection has 70,000 new objects to walk, which takes 35 ms.
    gc.callbacks.append(on_collection)
    gc.enable()
