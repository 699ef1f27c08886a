"""The floors for start-up: `python -m bench.fetch_floor whole|typed URL PATH...` fetches, decodes and keeps nothing.

Both decode one object at a time, as Evenkeel does: `whole` every field, and `typed` only those that we read.
"""

import asyncio
import gc
import sys
from collections.abc import Callable

import aiohttp
import msgspec
import orjson
import uvloop

from extender.model.pod_schema import PodObject
from extender.model.schema import Object

PAGE = 200  # As Evenkeel asks.


class Page(msgspec.Struct):
    metadata: dict[str, str]
    items: list[msgspec.Raw]


def decoder(way: str, path: str) -> Callable[[memoryview], object]:
    return (
        orjson.loads if way == "whole" else msgspec.json.Decoder(PodObject if path.endswith("pods") else Object).decode
    )


async def fetch(session: aiohttp.ClientSession, path: str, way: str) -> tuple[int, int]:
    objects, size, cursor, decode = 0, 0, "", decoder(way, path)
    while True:
        async with session.get(path, params={"limit": PAGE, "continue": cursor}) as response:
            data = await response.read()
        page = msgspec.json.decode(data, type=Page)
        for item in page.items:
            decode(memoryview(item))
        objects, size, cursor = objects + len(page.items), size + len(data), page.metadata["continue"]
        if not cursor:
            return objects, size


async def main(way: str, url: str, *paths: str) -> None:
    async with aiohttp.ClientSession(url, raise_for_status=True, read_bufsize=2**21) as session:
        totals = await asyncio.gather(*(fetch(session, path, way) for path in paths))
    print(orjson.dumps(dict(zip(paths, totals, strict=True))).decode())


if __name__ == "__main__":
    gc.disable()  # A floor should be as low as it can be.
    uvloop.run(main(*sys.argv[1:]))
