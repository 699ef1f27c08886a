"""Where pods end up, through the same burst, rollout and loss of nodes, with and without Evenkeel."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from bench.report import Bars, Report, progress
from extender.model.fields import Json
from extender.sandbox import Sandbox, objects, sandbox, until
from extender.sandbox.control_plane import stock_scheduler_config
from extender.sandbox.service import Evenkeel

STOCK, AFFINITY, RULES = "stock", "stock + affinity", "stock + affinity + spread"
PLACING, MOVING = "Evenkeel, placing only", "Evenkeel"
_TIMEOUT = 180


class Size(NamedTuple):
    nodes: int  # Of each sort: small and cheap, large and cheap; and twice as many on-demand.
    replicas: tuple[int, ...]
    setups: tuple[str, ...]


_ALL = (STOCK, AFFINITY, RULES, PLACING, MOVING)
SIZES = {
    "tiny": Size(1, (4,), (RULES, MOVING)),
    "small": Size(3, (12, 6), _ALL),
    "full": Size(3, (30, 18, 12, 6), _ALL),
}


async def measure(size: Size) -> Report:
    report = Report("quality", "Placement quality")
    charts: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    async with sandbox() as box:
        await box.plane.start_scheduler(stock_scheduler_config("stock"))
        tally = Tally()
        box.kubelet.pods.listeners.append(tally.on_pod)
        box.kubelet.delay("*", ready=0.1, stop=0.1)
        for setup in size.setups:
            story = Story(box, size, setup, tally)
            async for step in story.steps():
                progress(f"{setup}: {step}")
                row = await story.outcome()
                report.add("After each step", {"set-up": setup, "step": step, **row})
                for name, value in row.items():
                    charts[name][setup][step] = value
                if setup == MOVING:
                    report.check(
                        "Evenkeel leaves no pod on-demand while the cheap pool has room",
                        not row["on-demand %"] or step == "nodes lost",
                    )
                    if step == "nodes back":
                        report.check(
                            "Evenkeel brings pods back and evens them out", row["evictions"] and row["skew"] <= 1
                        )
                        report.check("a move takes one replica at most", row["most replicas down"] <= 1)
                else:
                    report.check("nothing but the rebalancer evicts", not row["evictions"])
    titles = {
        "skew": "Most minus fewest replicas on a cheap node, worst workload",
        "on-demand %": "Pods on on-demand nodes",
    }
    report.charts += [Bars(title, name, charts[name]) for name, title in titles.items()]
    return report


def rules_of(setup: str, app: str) -> Json:
    """What the workload's author adds. Hard constraints would force pods onto on-demand nodes."""
    if setup in (PLACING, MOVING):
        return {}
    rules: Json = {"schedulerName": "stock"}
    if setup != STOCK:
        rules["affinity"] = objects.prefer_nodes(*next(iter(objects.SPOT.items())))
    if setup == RULES:
        rules["topologySpreadConstraints"] = [
            {
                "maxSkew": 1,
                "topologyKey": key,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": {"app": app}},
                "matchLabelKeys": ["pod-template-hash"],
            }
            for key in (objects.HOSTNAME, objects.ZONE)
        ]
    return rules


class Tally:
    """Follows every pod event, so that no brief dip is missed."""

    def __init__(self) -> None:
        self.evicted: set[str] = set()
        self.fewest_ready: dict[str, int] = {}
        self._ready: dict[str, set[str]] = defaultdict(set)

    def ready(self, app: str) -> int:
        return len(self._ready[app])

    def reset(self) -> None:
        self.evicted.clear()
        self.fewest_ready.clear()

    def on_pod(self, change: str, pod: Json) -> None:
        uid, app = pod["metadata"]["uid"], objects.app_of(pod)
        if change != "DELETED" and objects.is_ready(pod):
            self._ready[app].add(uid)
        elif uid in self._ready[app]:
            self._ready[app].remove(uid)
            self.fewest_ready[app] = min(self.ready(app), self.fewest_ready.get(app, self.ready(app)))
        if objects.condition_of(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI":
            self.evicted.add(uid)


class Story:
    def __init__(self, box: Sandbox, size: Size, setup: str, tally: Tally) -> None:
        self._box, self._setup, self._tally = box, setup, tally
        self._apps = {f"app-{number}": replicas for number, replicas in enumerate(size.replicas)}
        self._evenkeel: Evenkeel | None = None
        # An even share of the pods fills 70% of a small node, so the small ones alone cannot hold them all.
        self._cpu = f"{2800 * 2 * size.nodes // sum(size.replicas)}m"
        zones = [f"zone-{number % 3}" for number in range(size.nodes)]
        self._small = [objects.node(f"small-{n}", 4, cheap=True, zone=zone) for n, zone in enumerate(zones)]
        self._large = [objects.node(f"large-{n}", 16, cheap=True, zone=zone) for n, zone in enumerate(zones)]
        self._on_demand = [objects.node(f"on-demand-{n}", 16, zone=zone) for n, zone in enumerate(zones * 2)]

    async def steps(self) -> AsyncIterator[str]:
        """Yields each step's name once the cluster has come to rest after it."""
        box = self._box
        await box.add(*self._small, *self._large, *self._on_demand)
        if self._setup in (PLACING, MOVING):
            moving: dict[str, Any] = {"rebalance": "on", "rebalance_interval": "50ms", "settle_time": "0s"}
            self._evenkeel = await box.serve(shortlist="on", **(moving if self._setup == MOVING else {}))
        await box.add(
            *(objects.deployment(a, n, cpu=self._cpu, **rules_of(self._setup, a)) for a, n in self._apps.items())
        )
        yield await self._rest("burst")
        await asyncio.gather(*map(box.roll, self._apps))
        yield await self._rest("rollout")
        await asyncio.gather(*(box.kubelet.remove_node(objects.name_of(node)) for node in self._large))
        yield await self._rest("nodes lost")
        await box.add(*self._large)
        yield await self._rest("nodes back")

        if self._evenkeel:
            await self._evenkeel.stop()
        await asyncio.gather(*(box.api.delete("deployments", app) for app in self._apps))
        await until(lambda: not box.kubelet.pods.objects, "the pods to go", timeout=_TIMEOUT)
        await asyncio.gather(*(box.api.delete("nodes", objects.name_of(node)) for node in await box.api.list("nodes")))
        self._tally.reset()

    async def outcome(self) -> dict[str, float]:
        cheap = [name for name in map(objects.name_of, await self._box.api.list("nodes")) if "demand" not in name]
        spreads: list[Counter[str]] = await asyncio.gather(*map(self._box.spread, self._apps))
        counts = [[spread[name] for name in cheap] for spread in spreads]
        lows = {app: self._tally.fewest_ready.get(app, replicas) for app, replicas in self._apps.items()}
        row = {
            "skew": max(max(each) - min(each) for each in counts),
            "on-demand %": 100 * (1 - sum(map(sum, counts)) / sum(self._apps.values())),
            "evictions": len(self._tally.evicted),
            "fewest Ready %": min(100 * min(1, lows[app] / replicas) for app, replicas in self._apps.items()),
            "most replicas down": max(max(0, replicas - lows[app]) for app, replicas in self._apps.items()),
        }
        self._tally.reset()
        return row

    async def _rest(self, step: str) -> str:
        mirror = self._box.kubelet.pods.objects

        def state() -> dict[str, str] | None:
            whole = len(mirror) == sum(self._apps.values()) and all(map(objects.is_ready, mirror.values()))
            return {uid: pod["metadata"]["resourceVersion"] for uid, pod in mirror.items()} if whole else None

        async def at_rest() -> bool:
            await asyncio.gather(*(self._box.ready(app, n, _TIMEOUT) for app, n in self._apps.items()))
            before = state()
            if self._setup == MOVING and self._evenkeel and not await is_idle(self._evenkeel):
                return False
            return before is not None and state() == before

        await until(at_rest, f"the cluster to rest after {step}", timeout=_TIMEOUT)
        return step


async def is_idle(evenkeel: Evenkeel) -> bool:
    """Whether several passes of the rebalancer go by with no move."""
    before = await evenkeel.metrics()

    async def passed() -> bool:
        return await evenkeel.metric("rebalancer_passes_total") >= before.value("evenkeel_rebalancer_passes_total") + 5

    await until(passed, "five passes of the rebalancer")
    after = await evenkeel.metrics()
    same = after.value("evenkeel_moves_total") == before.value("evenkeel_moves_total")
    return same and not after.value("evenkeel_moves_in_flight")
