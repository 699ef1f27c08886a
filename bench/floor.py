"""Extenders with no policy, on Evenkeel's libraries: `python -m bench.floor PORT`.

`prioritize` joins the names into one string, as Evenkeel does, so the gap between the two is the whole cost of the
policy and of checking the request.
"""

import gc
import random
import sys

import orjson
import uvloop
from aiohttp import web


async def joined(request: web.Request) -> web.Response:
    hosts = '","Score":0},{"Host":"'.join(orjson.loads(await request.read())["NodeNames"])
    return _reply(f'[{{"Host":"{hosts}","Score":0}}]'.encode())


async def any_one(request: web.Request) -> web.Response:
    """A shortlist of one node, drawn at random."""
    return _reply(orjson.dumps({"NodeNames": [random.choice(orjson.loads(await request.read())["NodeNames"])]}))


async def health(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


def _reply(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")


def main(port: int) -> None:
    app = web.Application(client_max_size=2**24)
    app.router.add_post("/prioritize", joined)
    app.router.add_post("/filter", any_one)
    app.router.add_get("/healthz", health)
    gc.freeze()
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    main(int(sys.argv[1]))
