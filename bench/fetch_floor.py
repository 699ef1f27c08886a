"""The floor for start-up: `python -m bench.fetch_floor whole|singly URL PATH...` fetches, decodes and keeps nothing.

`whole` decodes each page in one call, as one would write it. `singly` decodes one object at a time, as Evenkeel does.
"""

import asyncio
import gc
import sys

import aiohttp
import orjson
import uvloop

from extender.model import pages

PAGE = 200  # As Evenkeel asks.


async def fetch(session: aiohttp.ClientSession, path: str, singly: bool) -> tuple[int, int]:
    objects, size, cursor = 0, 0, ""
    while True:
        async with session.get(path, params={"limit": PAGE, "continue": cursor}) as response:
            data = await response.read()
        page = pages.envelope(data) if singly else orjson.loads(data)
        objects += sum(1 for _ in pages.items(data)) if singly else len(page["items"])
        size, cursor = size + len(data), page["metadata"]["continue"]
        if not cursor:
            return objects, size


async def main(way: str, url: str, *paths: str) -> None:
    async with aiohttp.ClientSession(url, raise_for_status=True, read_bufsize=2**21) as session:
        totals = await asyncio.gather(*(fetch(session, path, way == "singly") for path in paths))
    print(orjson.dumps(dict(zip(paths, totals, strict=True))).decode())


if __name__ == "__main__":
    gc.disable()  # A floor should be as low as it can be.
    uvloop.run(main(*sys.argv[1:]))
