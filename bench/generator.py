"""Calls an extender as the scheduler does: on one connection, one pod at a time.

Requests are put together from encoded parts, and replies are read from a bare socket and decoded only after the run,
so that the generator adds microseconds to what it measures.
"""

import itertools
import random
import re
import socket
import ssl
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Self
from urllib.parse import urlsplit

import orjson
from hdrh.histogram import HdrHistogram

from bench.synthetic.fleet import Replica, Stage, Workload, timestamp
from bench.synthetic.pods import pod_json
from extender.errors import UserError

TIMEOUT = 30.0
_LISTS = 64
_SAMPLE_EVERY = 37  # Shares no factor with `_LISTS`, so every list gets checked.
_SAMPLES_KEPT = 100
_SPIN = 0.0002  # `sleep` wakes late by about this much.
_LENGTH = re.compile(rb"\r\ncontent-length: *([0-9]+)", re.IGNORECASE)


def requests(workloads: Iterable[Workload], nodes: Sequence[str], offered: int, seed: int = 1) -> Iterator[bytes]:
    """A body for a new pod of each workload in turn, with `offered` of the nodes."""
    draw = random.Random(seed)
    lists = [orjson.dumps(draw.sample(nodes, offered)) for _ in range(_LISTS)]
    created = timestamp()

    def body(workload: Workload, names: bytes) -> bytes:
        uid = str(uuid.uuid4())  # Never seeded: a UID that the target has seen would be a retry.
        pod = Replica(workload, f"{workload.name}-{uid[:8]}", uid, Stage.PENDING, None, created)
        return b'{"Pod":%s,"Nodes":null,"NodeNames":%s}' % (pod_json(pod), names)

    return map(body, workloads, itertools.cycle(lists))  # No generator: the lists are made before any clock starts.


def _histogram() -> Any:
    return HdrHistogram(1, int(3600e6), 3)  # Microseconds.


@dataclass
class Timings:
    latency: Any = field(default_factory=_histogram)
    lateness: Any = field(default_factory=_histogram)  # Of the generator itself, when nothing held it up.
    seconds: float = 0.0
    waiting: float = 0.0  # The part of `seconds` between a request and its reply.
    samples: list[tuple[bytes, bytes]] = field(default_factory=list)

    @property
    def calls(self) -> int:
        return int(self.latency.get_total_count())

    def ms(self, percentile: float) -> float:
        return float(self.latency.get_value_at_percentile(percentile)) / 1000

    def row(self) -> dict[str, float]:
        marks = {"p50 ms": 50, "p90 ms": 90, "p99 ms": 99, "p99.9 ms": 99.9, "max ms": 100}
        return {"calls": self.calls} | {name: self.ms(percentile) for name, percentile in marks.items()}

    def curve(self) -> list[tuple[float, float]]:
        """Latency against how rare it is: 100 stands for the slowest call in a hundred."""
        rarities = (2 ** (step / 4) for step in range(4, 81))
        return [(rarity, self.ms(100 - 100 / rarity)) for rarity in rarities if rarity <= self.calls]

    def winners(self) -> float:
        """The share of the sampled replies that name one winner. Raises `UserError` for one that is wrong."""
        return sum(_names_a_winner(*sample) for sample in self.samples) / len(self.samples)


def _names_a_winner(request: bytes, reply: bytes) -> bool:
    offered = orjson.loads(request)["NodeNames"]
    try:
        answer = orjson.loads(reply)
        if isinstance(answer, dict):
            if set(answer["NodeNames"]) <= set(offered):
                return len(answer["NodeNames"]) == 1
        elif sorted(entry["Host"] for entry in answer) == sorted(offered):
            scores = [entry["Score"] for entry in answer]
            if all(score in range(11) for score in scores):
                return scores.count(10) == 1
    except (ValueError, TypeError, KeyError):
        pass
    raise UserError(f"a reply does not fit the nodes that were offered: {reply[:100]!r}")


class Connection:
    def __init__(self, url: str, verb: str = "prioritize", tls: ssl.SSLContext | None = None) -> None:
        self._url = url
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        except ValueError as error:
            raise UserError(f"{url!r} is not a URL: {error}") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UserError(f"{url!r} is not an http or https URL")
        head = f"POST {parts.path.rstrip('/')}/{verb} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
        self._head = f"{head}Content-Type: application/json\r\nContent-Length: ".encode()
        self._buffer = bytearray(2**24)
        try:
            self._socket = socket.create_connection((parts.hostname, port), TIMEOUT)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if parts.scheme == "https":
                context = tls or ssl.create_default_context()
                self._socket = context.wrap_socket(self._socket, server_hostname=parts.hostname)
        except (OSError, UnicodeError) as error:
            raise UserError(f"cannot connect to {url}: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def run(
        self,
        bodies: Iterable[bytes],
        *,
        rate: float | None = None,
        into: Timings | None = None,
        stop: threading.Event | None = None,
        each: Callable[[], None] = lambda: None,
    ) -> Timings:
        """With no `rate`, each call follows the last reply at once.

        With one, calls are due at fixed times and each is timed from when it was due, so a stall counts against every
        call that it held up.
        """
        timings = into or Timings()
        began = answered = perf_counter()
        for number, body in enumerate(bodies):
            request = b"%s%d\r\n\r\n%s" % (self._head, len(body), body)
            due = began + (number + 1) / rate if rate else perf_counter()
            sent = _wait_until(due)
            if rate and answered < due:
                timings.lateness.record_value(int((sent - due) * 1e6))
            reply = self._call(request)
            answered = perf_counter()
            timings.latency.record_value(int((answered - due) * 1e6))
            timings.waiting += answered - sent
            if number % _SAMPLE_EVERY == 0 and len(timings.samples) < _SAMPLES_KEPT:
                timings.samples.append((body, bytes(reply)))
            each()
            if stop and stop.is_set():
                break
        timings.seconds += perf_counter() - began
        return timings

    def _call(self, request: bytes) -> memoryview:
        view, filled = memoryview(self._buffer), 0
        try:
            self._socket.sendall(request)
            while (end := self._buffer.find(b"\r\n\r\n", 0, filled)) < 0:
                filled += self._receive(view[filled:])
            length = _LENGTH.search(self._buffer, 0, end)
            if not length or end + 4 + int(length[1]) > len(view):
                raise UserError(f"{self._url} did not reply with a Content-Length of under 16 MiB")
            while filled < end + 4 + int(length[1]):
                filled += self._receive(view[filled:])
        except OSError as error:
            raise UserError(f"the call to {self._url} failed: {error}") from None
        if self._buffer[9:12] != b"200":
            status = self._buffer[: self._buffer.find(b"\r")][:80].decode(errors="replace")
            raise UserError(f"{self._url} answered {status!r}: {bytes(view[end + 4 : filled][:200])!r}")
        return view[end + 4 : filled]

    def _receive(self, into: memoryview) -> int:
        if count := self._socket.recv_into(into):
            return count
        raise ConnectionError("the connection was closed")


def _wait_until(due: float) -> float:
    if (left := due - perf_counter() - _SPIN) > 0:
        time.sleep(left)
    while (now := perf_counter()) < due:
        pass
    return now
