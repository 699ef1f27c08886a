"""Fetches and decodes lists, and keeps nothing: `python -m bench.fetch_floor URL PATH...`. The floor for start-up."""

import asyncio
import gc
import sys

import aiohttp
import orjson
import uvloop

PAGE = 500  # As client-go asks.


async def fetch(session: aiohttp.ClientSession, path: str) -> tuple[int, int]:
    objects, size, cursor = 0, 0, ""
    while True:
        async with session.get(path, params={"limit": PAGE, "continue": cursor}) as response:
            data = await response.read()
        page = orjson.loads(data)
        objects, size, cursor = objects + len(page["items"]), size + len(data), page["metadata"]["continue"]
        if not cursor:
            return objects, size


async def main(url: str, *paths: str) -> None:
    async with aiohttp.ClientSession(url, raise_for_status=True, read_bufsize=2**21) as session:
        totals = await asyncio.gather(*(fetch(session, path) for path in paths))
    print(orjson.dumps(dict(zip(paths, totals, strict=True))).decode())


if __name__ == "__main__":
    gc.disable()  # Collecting would double the time, and a floor should be as low as it can be.
    uvloop.run(main(*sys.argv[1:]))
