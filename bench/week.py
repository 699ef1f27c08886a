"""A week beside a node autoscaler: the bill, the evictions and the replicas lost, with and without Evenkeel.

It runs on the tests' virtual clock, so that every timer of Evenkeel's and of the autoscaler's has its default.
"""

import asyncio
import logging
import random
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from bench.quality import RULES, STOCK, rules_of
from bench.report import Bars, Lines, Report, progress
from bench.synthetic.script import APPS, DAY, HOUR, MINUTE, NODE_CPU, ON_DEMAND_PRICE, SPOT_PRICE, Script
from extender.model.fields import Json
from extender.model.resources import Resources
from extender.sandbox import NodeGroup, objects
from tests.simulation.simulation import Simulation
from tests.simulation.stock_scores import best_nodes

MOVING, EVERYTHING = "Evenkeel, rebalancing", "Evenkeel, consolidating and regrowing"
BOUND = "lower bound"
_ZONES = "abc"
_ON_DEMAND_ONLY = {"karpenter.sh/capacity-type": "on-demand"}
_SPOT_NODE_LASTS = 3 * DAY  # On average.


class Size(NamedTuple):
    days: float
    seeds: int
    setups: tuple[str, ...] = (STOCK, RULES, MOVING, EVERYTHING)


SIZES = {"tiny": Size(0.5, 1, (RULES, EVERYTHING)), "small": Size(2, 1), "full": Size(7, 3)}


async def measure(size: Size) -> Report:
    report = Report("week", "The bill over a week")
    bills = defaultdict[str, float](float)
    for seed in range(size.seeds):
        script = Script(seed, size.days)
        curves = {BOUND: [(at / HOUR, script.bound(at)) for at in range(0, int(script.length), MINUTE)]}
        bound = sum(hourly for _, hourly in curves[BOUND]) / 60
        bills[BOUND] += bound
        for setup in size.setups:
            progress(f"seed {seed}: {setup}")
            week = await asyncio.to_thread(Week(script, setup, seed).play)
            curves[setup], bill = week.hourly, sum(hourly for _, hourly in week.hourly) / 60
            bills[setup] += bill
            report.add(
                "Each week", {"seed": seed, "set-up": setup, "bill": bill, "to the bound": bill / bound} | week.counts
            )
            report.check("no bill is below the bound", bill >= bound)
            report.check("no workload is wholly down by our doing", not week.counts["of those, ours"])
        if not seed:
            report.charts.append(Lines("The cost an hour, in the first week", "hours", "an hour", curves))
    for setup in size.setups:
        report.add("In all", {"set-up": setup, "bill": bills[setup], "to the bound": bills[setup] / bills[BOUND]})
    report.target("the bill with every strategy on, against the bound", bills[EVERYTHING] / bills[BOUND], 1.15)
    report.charts.append(Bars("The bill of all weeks", "", {name: {"": bill} for name, bill in bills.items()}))
    return report


class Week:
    """One set-up under the script, after two hours in which the cluster starts up."""

    def __init__(self, script: Script, setup: str, seed: int) -> None:
        self.hourly: list[tuple[float, float]] = []
        self.counts: dict[str, float] = {}
        self._script, self._setup = script, setup
        self._rng, self._cloud = random.Random(seed), random.Random(seed)
        self._wanted = {app: script.replicas(app, 0) for app in APPS}
        more = {"consolidate": "on", "regrow": "on"} if setup == EVERYTHING else {}
        self._sim = Simulation(seed, **more)
        self._ready: dict[str, set[str]] = {app: set() for app in APPS}
        self._lost = self._down = self._down_by_us = self._since = 0.0
        self._felled_by_us: set[str] = set()

    def play(self) -> "Week":
        logging.disable(logging.WARNING)
        with self._sim as sim:
            self._start_up()
            for at, app in self._script.rollouts:
                sim.world.later(at, sim.roll_out, app)
            self._add_up()
            self._lost = self._down = 0.0
            sim.autoscaler.evicted.clear()
            before, interrupted = sim.auditor.counts["evictions"], 0
            for at in range(0, int(self._script.length), MINUTE):
                interrupted += self._disturb(at)
                sim.run(MINUTE)
                self.hourly.append((at / HOUR, sim.autoscaler.bill()))
            self.counts = {
                "our evictions": sim.auditor.counts["evictions"] - before,
                "the autoscaler's": len(sim.autoscaler.evicted),
                "pods interrupted": interrupted,
                "replica-minutes lost": self._lost / MINUTE,
                "minutes wholly down": self._down / MINUTE,
                "of those, ours": self._down_by_us / MINUTE,
            }
        return self

    def _start_up(self) -> None:
        sim = self._sim
        shared: Json = {"cpu": NODE_CPU, "memory": "16Gi"}
        groups = [NodeGroup.of(f"spot-{z}", SPOT_PRICE, cheap=True, zone=z, **shared) for z in _ZONES]
        groups += [NodeGroup.of(f"dear-{z}", ON_DEMAND_PRICE, labels=_ON_DEMAND_ONLY, zone=z, **shared) for z in _ZONES]
        sim.autoscale(*groups)
        is_stock = self._setup in (STOCK, RULES)
        if is_stock:
            sim.scheduler.ask = self._as_stock_would
        else:
            sim.evenkeel.start()
        for app, (_, _, cpu, on_demand_only) in APPS.items():
            options = rules_of(self._setup, app) if is_stock else {}
            options |= {"nodeSelector": _ON_DEMAND_ONLY} if on_demand_only else {}
            sim.deploy(app, self._wanted[app], cpu=cpu, memory=str(_requests(app).memory), **options)
        sim.world.watch("Pod", self._on_pod)
        sim.run(2 * HOUR)

    def _as_stock_would(self, pod: Json, feasible: list[str]) -> str:
        world = self._sim.world
        best = best_nodes(
            pod, feasible, world.all("Node"), world.all("Pod"), lambda each: _requests(objects.app_of(each))
        )
        return str(self._rng.choice(best))

    def _disturb(self, at: float) -> int:
        """Follows the script for a minute. Returns the number of pods that went with their nodes."""
        sim, script = self._sim, self._script
        self._add_up()
        for app in APPS:
            sim.scale(app, script.replicas(app, at) - self._wanted[app])
            self._wanted[app] = script.replicas(app, at)
        spot = [name for name in sim.world.objects["Node"] if name.startswith("spot")]
        taken = [name for name in spot if self._cloud.random() < MINUTE / _SPOT_NODE_LASTS]
        sim.autoscaler.out_of_stock.clear()
        if stock_out := script.stock_out(at):
            sim.autoscaler.out_of_stock.update(f"spot-{zone}" for zone in _ZONES)
            taken += self._cloud.sample(spot, max(0, len(spot) - stock_out.survivors))
        pods = sum(len(sim.world.pods_on(name)) for name in set(taken))
        for name in taken:
            sim.autoscaler.interrupt(name)
        return pods

    def _on_pod(self, old: Json | None, new: Json | None) -> None:
        pod = new or old
        assert pod is not None
        if (app := objects.app_of(pod)) not in APPS:
            return
        self._add_up()
        ready, name = self._ready[app], objects.name_of(pod)
        if new and objects.is_ready(new):
            ready.add(name)
            self._felled_by_us.discard(app)
        elif name in ready:
            ready.remove(name)
            if not ready and self._sim.auditor.is_short_by_a_move(app):
                self._felled_by_us.add(app)

    def _add_up(self) -> None:
        passed, self._since = self._sim.world.now - self._since, self._sim.world.now
        self._lost += passed * sum(max(0, self._wanted[app] - len(ready)) for app, ready in self._ready.items())
        self._down += passed * sum(not ready for ready in self._ready.values())
        self._down_by_us += passed * len(self._felled_by_us)


@cache
def _requests(app: str) -> Resources:
    return Resources(round(APPS[app].cpu * 1000), round(APPS[app].cpu * 2048) * 2**20)
