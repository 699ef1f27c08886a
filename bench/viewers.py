"""What viewers of the status page do to the latency of `prioritize`, in alternating rounds on one Evenkeel."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median
from time import monotonic
from typing import NamedTuple

import aiohttp

from bench.cache import CALLS_A_SECOND
from bench.generator import Connection, Timings
from bench.report import Lines, Report, progress
from bench.rig import Rig, first_plan, peak_memory_mb
from extender.server.status.query import VIEWS, Query

_REFRESH = 3.0  # As an open page does.
NOBODY = "nobody"


class Size(NamedTuple):
    nodes: int
    pods: int
    rounds: int
    seconds: float  # Of each round.


SIZES = {"tiny": Size(20, 600, 1, 0.5), "small": Size(500, 15_000, 3, 4), "full": Size(5000, 150_000, 5, 10)}


class Audience:
    """Viewers who each ask for one page after another. `took` has the seconds that each page took."""

    def __init__(self, session: aiohttp.ClientSession, pages: Sequence[str], viewers: int, rest: float) -> None:
        self.took: list[float] = []
        self._session, self._pages, self._viewers, self._rest = session, itertools.cycle(pages), viewers, rest

    async def watch(self, until_done: asyncio.Task[Timings]) -> None:
        """Returns once the last page has come, so that none is made during the next round."""
        await asyncio.gather(until_done, *(self._view(until_done) for _ in range(self._viewers)))

    async def _view(self, until_done: asyncio.Task[Timings]) -> None:
        while not until_done.done():
            self.took.append((await _fetch(self._session, next(self._pages)))[0])
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(until_done), self._rest)


async def measure(size: Size) -> Report:
    report = Report("viewers", "The status page beside the verbs")
    async with Rig.start(size.nodes, size.pods) as rig:
        evenkeel = await rig.serve(rebalance="dry-run")
        await first_plan(evenkeel)
        largest = max((each for each in rig.fleet.workloads if each.kind == "Deployment"), key=lambda w: w.replicas)
        views = {view: Query(view) for view in VIEWS}
        views["workload"] = Query(workload=f"{largest.namespace}/{largest.name}")
        async with aiohttp.ClientSession(evenkeel.url, raise_for_status=True) as session:
            for name, query in views.items():
                seconds, page = await _fetch(session, f"/{query.url()}")
                report.add("One page, with no calls", {"view": name, "s": seconds, "kB": len(page) / 1000})
            report.check("the view of a workload ranks its nodes", "Preferred" in page)
            # A page number of its own keeps each request from being answered with a page that was made for another.
            uncached = [f"/{query.url(page=number)}" for number in range(1, 5) for query in views.values()]
            audiences = {
                NOBODY: Audience(session, ["/"], 0, 0),
                "one open overview": Audience(session, ["/"], 1, _REFRESH),
                "four who never rest": Audience(session, uncached, 4, 0),
            }
            for rate in (CALLS_A_SECOND, None):
                await _in_turns(report, size, evenkeel.url, rig.requests(size.nodes * 49 // 50), audiences, rate)
        report.add("Memory, resident", {"peak MB": peak_memory_mb(evenkeel)})
        await rig.check(report, evenkeel)
    return report


async def _fetch(session: aiohttp.ClientSession, path: str) -> tuple[float, str]:
    began = monotonic()
    async with session.get(path) as response:
        page = await response.text()
    return monotonic() - began, page


async def _in_turns(
    report: Report, size: Size, url: str, bodies: Iterator[bytes], audiences: dict[str, Audience], rate: float | None
) -> None:
    title = f"Calls at {rate} a second" if rate else "Calls back to back"
    progress(title.lower())
    found = {name: Timings() for name in audiences}
    with Connection(url) as connection:
        for _, (name, audience) in itertools.product(range(size.rounds), audiences.items()):
            calls = asyncio.to_thread(connection.run, _for(size.seconds, bodies), rate=rate, into=found[name])
            await audience.watch(asyncio.create_task(calls))
    for name, timings in found.items():
        took = audiences[name].took
        report.add(title, {"viewers": name, **timings.row(), "pages": len(took), "s a page": median(took or [0.0])})
        took.clear()
        report.check("Evenkeel scores every node and names one winner", timings.winners() == 1)
        if name != NOBODY:
            report.target(f"{title}, {name}: median against nobody", timings.ms(50) / found[NOBODY].ms(50), 1.25)
            report.target(f"{title}, {name}: p99 against nobody", timings.ms(99) / found[NOBODY].ms(99), 1.5)
    curves = {name: timings.curve() for name, timings in found.items()}
    report.charts.append(Lines(title, "slowest call in N", "ms", curves, log=True))


def _for(seconds: float, bodies: Iterator[bytes]) -> Iterator[bytes]:
    end = monotonic() + seconds
    return itertools.takewhile(lambda _: monotonic() < end, bodies)
