"""The HTTP side of a call from the scheduler or the API server: its limits, its errors and its timing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from extender import metrics
from extender.once import Once
from extender.pacing import Pacer
from extender.server.wire import MAX_BYTES, BadRequest

log = logging.getLogger(__name__)

READ_TIMEOUT = 10.0
_SMALL_BODY = 2**20  # What the scheduler sends with node names. It is never refused for what others are sending.
_JSON = {"Content-Type": "application/json"}
Answer = Callable[[bytes], Awaitable[bytes]]


class Calls:
    """Makes routes of functions from a request's bytes to a reply's. Its routes share one allowance of memory."""

    def __init__(self, pacer: Pacer, max_bytes: int = MAX_BYTES) -> None:
        self._pacer, self._max_bytes = pacer, max_bytes
        self._too_large = f"the request is larger than {max_bytes // 2**20} MiB"
        self._buffered, self._room = 0, 2 * max_bytes
        self._complaints = Once(repeat_after=5)

    def route(self, verb: str, answer: Answer) -> web.RouteDef:
        duration = metrics.REQUEST_DURATION.labels(verb)
        for cause in ("bad-request", "unreadable-pod", "internal"):
            metrics.REQUEST_ERRORS.labels(verb, cause)

        async def handle(request: web.Request) -> web.Response:
            self._pacer.last_call = started = monotonic()
            try:
                reply = await answer(await self._read(request))
            except BadRequest as error:
                if self.count(verb, "bad-request"):
                    log.warning(f"refused a {verb} request: {error}")
                response = web.Response(status=error.status, body=orjson.dumps({"Error": str(error)}), headers=_JSON)
                if not request.content.is_eof():
                    response.force_close()
                return response
            duration.observe(monotonic() - started)
            response = web.Response(body=reply, headers=_JSON)
            if len(reply) > _SMALL_BODY:
                await self._send(request, response, len(reply))
            return response

        return web.post(f"/{verb}", handle)

    async def _read(self, request: web.Request) -> bytes:
        content = request.content
        if "Content-Encoding" in request.headers:
            raise BadRequest("compressed requests are not accepted", 415)
        if content.is_eof() and not content.exception():
            return content.read_nowait()
        if (request.content_length or 0) > self._max_bytes:
            raise BadRequest(self._too_large, 413)
        chunks, size = [], 0
        try:
            async with asyncio.timeout(READ_TIMEOUT):
                while chunk := await content.readany():
                    chunks.append(chunk)
                    size += len(chunk)
                    self._buffered += len(chunk)
                    if size > self._max_bytes:
                        raise BadRequest(self._too_large, 413)
                    if size > _SMALL_BODY and self._buffered > self._room:
                        raise BadRequest("too many large requests at once", 429)
        except TimeoutError:
            raise BadRequest(f"the request did not arrive within {READ_TIMEOUT:.0f}s", 408) from None
        except (OSError, web.RequestPayloadError, HttpProcessingError):
            raise BadRequest("the request was cut short") from None
        finally:
            self._buffered -= size
        return b"".join(chunks)

    async def _send(self, request: web.Request, response: web.Response, size: int) -> None:
        """A large reply is held in memory until the client has read it, which it may never do."""
        self._buffered += size
        try:
            async with asyncio.timeout(READ_TIMEOUT):
                await response.prepare(request)
                await response.write_eof()
        except OSError:  # A timeout is one too.
            if request.transport:
                request.transport.abort()
        finally:
            self._buffered -= size

    def failed(self, verb: str) -> None:
        if self.count(verb, "internal"):
            log.exception(f"{verb} failed and was answered without an opinion")

    def count(self, verb: str, cause: str) -> bool:
        """Counts an error, and returns whether it is time to log one of its kind again."""
        metrics.REQUEST_ERRORS.labels(verb, cause).inc()
        return self._complaints.is_news(cause, monotonic())
