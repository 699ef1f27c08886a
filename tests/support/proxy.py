"""A proxy in front of the sandbox's API server, for the faults that the real one will not produce on demand."""

import asyncio
import json
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp
from aiohttp import web

from tests.support.loopback import LoopbackServer, serving_tls


class Seen(NamedTuple):
    method: str
    path: str
    query: dict
    token: str

    @property
    def is_watch(self):
        return self.query.get("watch", "").lower() in ("1", "true")


@dataclass(eq=False)
class Fault:
    """Applies to requests whose path has a match for `path`, until it is lifted or has hit `times` times."""

    path: str = ""
    method: str | None = None
    watch: bool | None = None
    continued: bool | None = None  # Whether it asks for a later page of a list.
    times: int | None = None
    hits: int = 0
    lifted: asyncio.Event = field(default_factory=asyncio.Event)

    def lift(self):
        self.lifted.set()

    def strikes(self, seen):
        spent = self.lifted.is_set() or self.hits == self.times
        matches = self.method in (None, seen.method) and self.watch in (None, seen.is_watch)
        matches = matches and self.continued in (None, "continue" in seen.query)
        if spent or not matches or not re.search(self.path, seen.path):
            return False
        self.hits += 1
        return True


@dataclass(eq=False)
class Watch:
    resource: str
    transport: asyncio.Transport
    lines: asyncio.Queue = field(default_factory=asyncio.Queue)
    silent: bool = False


class ApiProxy(LoopbackServer):
    """`requests` lists what clients asked. A `resource` is a plural such as `pods`; None means all."""

    def __init__(self, plane):
        super().__init__(serving_tls(plane))
        self.kubeconfig = plane.write_kubeconfig(server=self.url)
        self.requests = []
        self.watches = []
        self._plane = plane
        self._lags = {}
        self._failures = []
        self._holds = []

    async def __aenter__(self):
        connector = aiohttp.TCPConnector(ssl=self._plane.credentials.client_tls, limit=0)
        self._upstream = aiohttp.ClientSession(
            self._plane.url, connector=connector, timeout=aiohttp.ClientTimeout(), read_bufsize=2**21
        )
        return await super().__aenter__()

    async def __aexit__(self, *_):
        await super().__aexit__()
        await self._upstream.close()

    def fail(self, status, path="", *, body=None, headers=None, **match):
        """Answers with this status, and a Status object unless `body` is given. `match` is as for Fault."""
        fault = Fault(path, **match)
        body = body or json.dumps({"kind": "Status", "status": "Failure", "code": status, "message": "injected"})
        self._failures.append((fault, {"status": status, "text": body, "headers": headers}))
        return fault

    def hold(self, path="", *, reply=False, **match):
        """Keeps requests from the API server until lifted. With `reply` they take effect, and their replies wait."""
        fault = Fault(path, **match)
        self._holds.append((fault, reply))
        return fault

    def delay_watches(self, seconds, resource=None):
        """Each event from now on arrives this late."""
        self._lags[resource] = seconds

    def hang_watches(self, resource=None):
        """The open watches stay open and carry nothing more. To hang the next ones too, add `hold(watch=True)`."""
        for watch in self._open(resource):
            watch.silent = True

    def cut_watches(self, resource=None):
        for watch in self._open(resource):
            watch.transport.abort()

    def send(self, resource, event):
        """Slips an event, or raw bytes, into the open watches."""
        line = event if isinstance(event, bytes) else json.dumps(event).encode() + b"\n"
        for watch in self._open(resource):
            watch.lines.put_nowait((0, line))

    def _open(self, resource):
        return [watch for watch in self.watches if resource in (None, watch.resource)]

    async def handle(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        seen = Seen(request.method, request.path, dict(request.query), token)
        self.requests.append(seen)
        body = await request.read()
        await self._pass_holds(seen, reply=False)
        for fault, response in self._failures:
            if fault.strikes(seen):
                return web.Response(**response)

        passed_on = ("Authorization", "Content-Type", "Accept", "User-Agent")
        headers = {name: request.headers[name] for name in passed_on if name in request.headers}
        try:
            async with self._upstream.request(seen.method, request.rel_url, data=body or None, headers=headers) as real:
                await self._pass_holds(seen, reply=True)
                headers = {name: real.headers[name] for name in ("Content-Type", "Retry-After") if name in real.headers}
                if seen.is_watch and real.ok:
                    return await self._relay(request, real, headers)
                return web.Response(status=real.status, body=await real.read(), headers=headers)
        except aiohttp.ClientError:
            if request.transport is not None:
                request.transport.abort()
            return web.Response(status=502)

    async def _pass_holds(self, seen, *, reply):
        for fault, holds_reply in list(self._holds):
            if holds_reply == reply and fault.strikes(seen):
                await fault.lifted.wait()

    async def _relay(self, request, real, headers):
        watch = Watch(request.path.rpartition("/")[2], request.transport)
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        reader = asyncio.create_task(self._read_ahead(real, watch))
        self.watches.append(watch)
        try:
            while True:
                due, line = await watch.lines.get()
                await asyncio.sleep(due - time.monotonic())
                if watch.silent:
                    continue
                if not line:
                    return response
                await response.write(line)
        finally:
            self.watches.remove(watch)
            reader.cancel()

    async def _read_ahead(self, real, watch):
        try:
            async for line in real.content:
                lag = self._lags.get(watch.resource, self._lags.get(None, 0))
                watch.lines.put_nowait((time.monotonic() + lag, line))
        except aiohttp.ClientError:
            if not watch.silent:
                watch.transport.abort()
        watch.lines.put_nowait((0, b""))
