"""Serves a set of routes on one address."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from extender.errors import UserError
from extender.settings import Address

# Go's client keeps an idle connection for 90 s and never retries a POST, so we must not be the first to close one.
_KEEP_ALIVE = 300.0
_GRACE = 10.0


@asynccontextmanager
async def listening(
    routes: list[web.RouteDef], address: Address, variable: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[Address]:
    """Yields the address really bound. On the way out, requests in flight are finished."""
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(
        app, access_log=None, keepalive_timeout=_KEEP_ALIVE, shutdown_timeout=_GRACE, auto_decompress=False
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
        await runner.cleanup()
