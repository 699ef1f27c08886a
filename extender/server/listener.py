"""Serves a set of routes on one address."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from extender.errors import UserError
from extender.pacing import comes_true
from extender.settings import Address

# Go's client keeps an idle connection for 90 s and never retries a POST, so we must not be the first to close one.
_KEEP_ALIVE = 300.0
_GRACE = 10.0
_LAST_WRITES = 0.5


class _InFlight:
    """aiohttp's own shutdown stops reading at once, which would strand a request whose body is still arriving."""

    def __init__(self) -> None:
        self._count = 0

    def counting(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            self._count += 1
            try:
                return await handler(request)
            finally:
                self._count -= 1

        return handle

    async def drain(self) -> None:
        await comes_true(lambda: not self._count, within=_GRACE)


@asynccontextmanager
async def listening(
    routes: list[web.RouteDef], address: Address, variable: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[Address]:
    """Yields the address really bound. On the way out, requests in flight are finished."""
    app, in_flight = web.Application(), _InFlight()
    app.add_routes(web.route(r.method, r.path, in_flight.counting(cast(Handler, r.handler))) for r in routes)
    runner = web.AppRunner(
        app, access_log=None, keepalive_timeout=_KEEP_ALIVE, shutdown_timeout=_LAST_WRITES, auto_decompress=False
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls, backlog=1024).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else error
            raise UserError(f"cannot listen on {variable}={address}: {cause}") from None
        yield Address(address.host, runner.addresses[0][1])
    finally:
        for site in runner.sites:
            await site.stop()
        await in_flight.drain()
        await runner.cleanup()
