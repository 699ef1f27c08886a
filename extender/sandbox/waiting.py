"""Waiting for a condition."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any


async def until(
    check: Callable[[], Awaitable[Any] | Any], what: str = "", *, timeout: float = 30.0, interval: float = 0.05
) -> Any:
    """Calls `check`, which may be async, until it gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        result = check()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or check.__qualname__}")
        await asyncio.sleep(interval)
