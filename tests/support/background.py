"""Runs a part of the scene, such as a controller, beside a test."""

import asyncio
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def running(coroutine):
    """Cancels it at the end of the block. If it has failed, so does the test."""
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
