"""The HTTP side of `filter`, `prioritize` and `preempt`. When in doubt they pass every node and score them alike."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from extender import metrics
from extender.model.pods import Pod
from extender.once import Once
from extender.pacing import Pacer
from extender.server import wire
from extender.server.diagnosis import Diagnosis
from extender.server.placer import Placer
from extender.server.wire import BadRequest, ExtenderArgs
from extender.state.freshness import Freshness

log = logging.getLogger(__name__)

READ_TIMEOUT = 10.0
_SMALL_BODY = 2**20  # What the scheduler sends with node names. It is never refused for what others are sending.
_BUFFERED_AT_MOST = 2 * wire.MAX_BYTES
_JSON = {"Content-Type": "application/json"}
_TOO_LARGE = f"the request is larger than {wire.MAX_BYTES // 2**20} MiB"
_CATCH_UP = 0.4  # Well inside the scheduler's timeout.
_IMPATIENT_FOR = 5.0  # After a wait in vain, so that a late watch cannot hold the scheduler up for pod after pod.
_Answer = Callable[[bytes], Awaitable[bytes]]


class Verbs:
    """The handlers of `filter`, `prioritize` and `preempt`."""

    def __init__(self, placer: Placer, freshness: Freshness, diagnosis: Diagnosis, pacer: Pacer) -> None:
        self._placer, self._freshness, self._diagnosis, self._pacer = placer, freshness, diagnosis, pacer
        self._buffered = 0
        self._impatient_until = 0.0
        self._complaints = Once(repeat_after=5)

    def routes(self) -> list[web.RouteDef]:
        answers: dict[str, _Answer] = {"filter": self.filter, "prioritize": self.prioritize, "preempt": self.preempt}
        return [web.post(f"/{verb}", self._handler(verb, answer)) for verb, answer in answers.items()]

    async def filter(self, body: bytes) -> bytes:
        args = self._parse("filter", body)
        passed, refused = args.names, dict[str, str]()
        if pod := self._ours(args.pod):
            try:
                passed, refused = await self._filter(pod, args.names)
            except Exception:
                self._failed("filter")
        return wire.filter_reply(args, passed, refused)

    async def _filter(self, pod: Pod, names: list[str]) -> tuple[list[str], dict[str, str]]:
        """A pod that we refuse everywhere is not tried again until the cluster changes, so be sure of it first."""
        passed, refused = self._placer.filter(pod, names, monotonic())
        if passed or not refused:
            return passed, refused
        if self._freshness.stale_reason(placing=True):
            return self._placer.filter(pod, names, monotonic(), cap=False)  # It may count pods that are gone.
        if monotonic() < self._impatient_until or self._placer.has_seen(pod, names):
            return passed, refused
        await self._catch_up(pod, names)
        return self._placer.filter(pod, names, monotonic())

    async def prioritize(self, body: bytes) -> bytes:
        args = self._parse("prioritize", body)
        winner = None
        if pod := self._ours(args.pod):
            try:
                winner = self._placer.prioritize(pod, args.names, monotonic())
            except Exception:
                self._failed("prioritize")
        return wire.prioritize_reply(args, winner)

    async def preempt(self, body: bytes) -> bytes:
        asked, victims = wire.parse_preemption(body)
        if pod := self._ours(asked):
            try:
                return wire.preempt_reply(self._placer.preempt(pod, victims))
            except Exception:
                self._failed("preempt")
        return wire.preempt_reply(victims)

    def _parse(self, verb: str, body: bytes) -> ExtenderArgs:
        args = wire.parse_args(body)
        self._diagnosis.heard(args)
        if args.unreadable and self._count(verb, "unreadable-pod"):
            log.warning(f"answered without an opinion about a pod that we cannot read: {args.unreadable}")
        return args

    def _ours(self, pod: Pod | None) -> Pod | None:
        return pod if pod and self._freshness.good_for_placing and self._placer.minds(pod) else None

    def _handler(self, verb: str, answer: _Answer) -> Callable[[web.Request], Awaitable[web.Response]]:
        duration = metrics.REQUEST_DURATION.labels(verb)
        for cause in ("bad-request", "unreadable-pod", "internal"):
            metrics.REQUEST_ERRORS.labels(verb, cause)

        async def handle(request: web.Request) -> web.Response:
            self._pacer.last_call = started = monotonic()
            try:
                reply = await answer(await self._read(request))
            except BadRequest as error:
                if self._count(verb, "bad-request"):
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

        return handle

    async def _catch_up(self, pod: Pod, names: list[str]) -> None:
        deadline = monotonic() + _CATCH_UP
        while not self._placer.has_seen(pod, names):
            if monotonic() > deadline:
                self._impatient_until = monotonic() + _IMPATIENT_FOR
                return
            await asyncio.sleep(0.002)

    async def _read(self, request: web.Request) -> bytes:
        content = request.content
        if "Content-Encoding" in request.headers:
            raise BadRequest("compressed requests are not accepted", 415)
        if content.is_eof() and not content.exception():
            return content.read_nowait()
        if (request.content_length or 0) > wire.MAX_BYTES:
            raise BadRequest(_TOO_LARGE, 413)
        chunks, size = [], 0
        try:
            async with asyncio.timeout(READ_TIMEOUT):
                while chunk := await content.readany():
                    chunks.append(chunk)
                    size += len(chunk)
                    self._buffered += len(chunk)
                    if size > wire.MAX_BYTES:
                        raise BadRequest(_TOO_LARGE, 413)
                    if size > _SMALL_BODY and self._buffered > _BUFFERED_AT_MOST:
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

    def _failed(self, verb: str) -> None:
        if self._count(verb, "internal"):
            log.exception(f"{verb} failed and was answered without an opinion")

    def _count(self, verb: str, cause: str) -> bool:
        """Counts an error, and returns whether it is time to log one of its kind again."""
        metrics.REQUEST_ERRORS.labels(verb, cause).inc()
        return self._complaints.is_news(cause, monotonic())
