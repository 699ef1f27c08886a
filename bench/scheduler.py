"""End to end: the real scheduler's own time to choose a node, and its pods a second, with and without Evenkeel.

Each trial starts a new scheduler on the same backlog of Pending pods.
"""

import asyncio
import statistics
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic
from typing import NamedTuple

from bench.report import Bars, Report, progress
from bench.rig import start_floor
from bench.synthetic.fleet import Fleet, Workload
from bench.synthetic.pods import template
from extender.model.fields import Json
from extender.sandbox import Sandbox, objects, sandbox, until
from extender.sandbox.control_plane import QPS, Scheduler, stock_scheduler_config
from extender.sandbox.mirror import Mirror
from extender.scheduler_config import scheduler_config

STOCK, EVERY_NODE, NO_POLICY = "stock", "stock, every node", "no policy, shortlist"
OFF, ON = "Evenkeel", "Evenkeel, shortlist"
_CHOOSING = "scheduler_scheduling_algorithm_duration_seconds"
_SLOW_QPS = 10  # Bindings then wait in the scheduler, and do not compete with it for the cores.
_TIMEOUT = 180


class Size(NamedTuple):
    nodes: tuple[int, ...]
    workloads: int
    replicas: int
    choose: tuple[str, ...]
    repeats: int
    throughput: tuple[str, ...]
    throughput_repeats: int
    slow_qps: int = _SLOW_QPS


_ALL = (STOCK, EVERY_NODE, NO_POLICY, OFF, ON)
SIZES = {
    "tiny": Size((6,), 2, 6, (STOCK, NO_POLICY, ON), 1, (OFF,), 1, slow_qps=50),
    "small": Size((100,), 10, 40, _ALL, 1, (STOCK, OFF, ON), 1),
    "full": Size((100, 500), 20, 40, _ALL, 3, (STOCK, OFF, ON), 2),
}


async def measure(size: Size) -> Report:
    report = Report("scheduler", "The real scheduler")
    times: dict[str, dict[str, float]] = defaultdict(dict)
    rates: dict[str, dict[str, float]] = defaultdict(dict)
    fleet = Fleet(max(size.nodes), 0)
    async with sandbox(scheduler=False, kubelet=False) as box:
        backlog = Backlog(box, report, (await start_floor(box.plane.supervisor)).url, size.workloads * size.replicas)
        await box.add(*(_replica_set(f"web-{number}", size.replicas) for number in range(size.workloads)))
        for before, nodes in zip((0, *size.nodes), size.nodes, strict=False):
            machines = fleet.machines[before:nodes]
            await box.add(*(objects.node(m.name, m.cores, cheap=m.cheap, zone=m.zone) for m in machines))
            group, ms, inside, per_second = f"{nodes} nodes", defaultdict(list), defaultdict(list), defaultdict(list)
            for name in size.choose * size.repeats:
                ms[name].append(await backlog.time_to_choose(name, size.slow_qps))
                inside[name].append(backlog.inside_ms)
                progress(f"{group}, {name}: {ms[name][-1]:.2f} ms to choose")
            for name in size.throughput * size.throughput_repeats:
                per_second[name].append(await backlog.throughput(name))
                progress(f"{group}, {name}: {per_second[name][-1]:.0f} pods a second")
            for name, runs in ms.items():
                times[name][group] = statistics.median(runs)
                ratio = times[name][group] / times[STOCK][group]
                row = {"ms": times[name][group], "lowest": min(runs), "highest": max(runs), "against stock": ratio}
                row["ms in Evenkeel"] = statistics.median(inside[name])
                report.add("Mean time to choose a node", {"nodes": nodes, "scheduler": name, **row})
                if name in (OFF, ON) and nodes == size.nodes[-1]:
                    report.target(f"time to choose against stock, {group}: {name}", ratio, 1.25)
            for name, runs in per_second.items():
                rates[name][group] = statistics.median(runs)
                row = {"pods/s": rates[name][group], "lowest": min(runs), "highest": max(runs)}
                report.add("Throughput with the rate limit lifted", {"nodes": nodes, "scheduler": name, **row})
    report.charts += [Bars("Mean time to choose a node", "ms", times), Bars("Throughput", "pods a second", rates)]
    return report


def _replica_set(name: str, replicas: int) -> Json:
    body = objects.replica_set(name, replicas)
    body["spec"]["template"] = template(Workload("Deployment", name, "default", name, name))
    return body


class Backlog:
    def __init__(self, box: Sandbox, report: Report, floor_url: str, pods: int) -> None:
        self.inside_ms = 0.0  # What Evenkeel's handlers took for a pod in the last trial, by its own metric.
        self._box, self._report, self._floor_url, self._pods = box, report, floor_url, pods

    async def time_to_choose(self, name: str, qps: int) -> float:
        await self._refill()
        async with self._scheduling(name, qps) as scheduler:

            async def mean() -> float:
                metrics = await scheduler.metrics()
                count = metrics.value(f"{_CHOOSING}_count")
                return 1000 * metrics.value(f"{_CHOOSING}_sum") / count if count >= self._pods else 0

            # A scrape costs the scheduler milliseconds, so there are few of them.
            interval = min(1, self._pods / 500)
            return float(await until(mean, "a node for every pod", timeout=_TIMEOUT, interval=interval))

    async def throughput(self, name: str) -> float:
        """From the first binding to the last, as a watch sees them."""
        await self._refill()
        bound: dict[str, float] = {}

        def on_pod(change: str, pod: Json) -> None:
            if objects.node_of(pod):
                bound.setdefault(pod["metadata"]["uid"], monotonic())

        pods = Mirror(self._box.api, "pods")
        pods.listeners.append(on_pod)
        watch = asyncio.create_task(pods.run())
        await until(lambda: pods.objects, "the list of pods")
        async with self._scheduling(name, QPS):
            await until(lambda: len(bound) == self._pods, "every pod to be bound", timeout=_TIMEOUT)
        watch.cancel()
        if name in (OFF, ON):
            nodes = await self._box.api.list("nodes", labels="karpenter.sh/capacity-type=spot")
            used = {objects.node_of(pod) for pod in await self._box.pods()}
            self._report.check("Evenkeel put every pod on a cheap node", used <= set(map(objects.name_of, nodes)))
        return (len(bound) - 1) / (max(bound.values()) - min(bound.values()))

    async def _refill(self) -> None:
        """Deletes the bound pods and waits for their replacements."""
        api = self._box.api

        async def all_pending() -> bool:
            pods = await api.list("pods")
            bound = [objects.name_of(pod) for pod in pods if objects.node_of(pod)]
            await asyncio.gather(*(api.delete("pods", name, gracePeriodSeconds=0) for name in bound))
            return not bound and len(pods) == self._pods

        await until(all_pending, "the backlog", timeout=_TIMEOUT, interval=self._pods / 2000)

    @asynccontextmanager
    async def _scheduling(self, name: str, qps: int) -> AsyncIterator[Scheduler]:
        plane = self._box.plane
        evenkeel = await self._box.serve(shortlist="on" if name == ON else "off") if name in (OFF, ON) else None
        configs = {
            STOCK: stock_scheduler_config(),
            EVERY_NODE: stock_scheduler_config() | {"percentageOfNodesToScore": 100},
            NO_POLICY: scheduler_config(self._floor_url),
        }
        scheduler = await plane.start_scheduler(configs.get(name) or scheduler_config(plane.extender_url), qps=qps)
        yield scheduler
        scheduler.kill()
        self.inside_ms = 0.0
        if evenkeel:
            self.inside_ms = 1000 * await evenkeel.metric("request_duration_seconds_sum") / self._pods
            calls = [await evenkeel.metric("request_duration_seconds_count", verb=v) for v in ("filter", "prioritize")]
            expected = [self._pods, 0 if name == ON else self._pods]
            self._report.check("each pod took one call with the shortlist, and two without", calls == expected)
            await evenkeel.stop()
