"""Memory under steady churn: pods, workloads and nodes come and go, and pods that are asked about never bind."""

import asyncio
import statistics
from time import monotonic
from typing import NamedTuple

from bench.generator import requests
from bench.report import Lines, Report, progress
from bench.rig import Rig, memory_mb, under_load
from extender.sandbox import until
from extender.state.assumptions import TTL

_SAMPLES = 120


class Size(NamedTuple):
    nodes: int
    pods: int
    seconds: float
    pod_events: int
    calls: int  # A second. Each is for a pod of an owner that is never seen again.


SIZES = {
    "tiny": Size(20, 400, 2, 100, 20),
    "small": Size(200, 5000, 150, 450, 300),
    "full": Size(200, 5000, 600, 450, 300),
}


async def measure(size: Size) -> Report:
    report = Report("soak", "Soak")
    async with Rig.start(size.nodes, size.pods) as rig:
        evenkeel = await rig.serve(rebalance="on", settle_time="2s")
        await rig.control(churn=size.pod_events, turnover=True)
        names = [machine.name for machine in rig.fleet.machines]
        strangers = (rig.fleet.successor(workload) for workload in iter(rig.fleet.new_workload, None))
        memory, assumed, began = list[tuple[float, float]](), [], monotonic()
        async with under_load(evenkeel.url, requests(strangers, names, len(names) - 1), size.calls) as timings:
            while (now := monotonic() - began) < size.seconds or len(memory) < 4:
                memory.append((now, memory_mb(evenkeel)))
                assumed.append((now, await evenkeel.metric("assumptions_open")))
                if len(memory) % 10 == 1:
                    progress(f"{now:.0f} of {size.seconds:.0f} s: {memory[-1][1]:.1f} MB")
                await asyncio.sleep(max(0.2, size.seconds / _SAMPLES))
        await rig.check(report, evenkeel)

        async def all_expired() -> bool:
            return await evenkeel.metric("assumptions_total", outcome="expired") >= timings.calls

        progress("waiting for the last assumptions to expire")
        await until(all_expired, "every unbound pod's assumption to expire", timeout=4 * TTL, interval=0.25)
        state, metrics = await rig.control(), await evenkeel.metrics()

    outcomes = {labels["outcome"]: count for labels, count in metrics.series("evenkeel_assumptions_total")}
    report.add("What happened", {"s": size.seconds, "pod events": state["events"]["pods"], **state["changes"]})
    report.add("Assumptions", outcomes | {"never bound": timings.calls})
    # The first half fills the tables that have a bound of their own, such as the pods that have been tried.
    half = [mb for _, mb in memory[len(memory) // 2 :]]
    third, fourth = statistics.median(half[: len(half) // 2]), statistics.median(half[len(half) // 2 :])
    sizes = {"start MB": memory[0][1], "third quarter MB": third, "last quarter MB": fourth}
    report.add("Memory, resident", sizes)
    report.target("growth from the third quarter of the soak to the last", 100 * (fourth / third - 1), 1, "%")
    report.check("owners came and went", state["changes"].get("workloads renewed"))
    report.check("assumptions were confirmed", outcomes["confirmed"])
    report.check("just the pods that never bound expired", outcomes["expired"] == timings.calls)
    report.check("every call named a winner", timings.winners() == 1)
    report.charts += [
        Lines("Resident memory", "s", "MB", {"memory": memory}),
        Lines("Open assumptions", "s", "pods", {"open": assumed}),
    ]
    return report
