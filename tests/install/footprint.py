"""Measures what the chart's two containers use: `python -m tests.install.footprint NODES PODS`. Not a test."""

import argparse
import asyncio
import re
import tempfile
import time
from pathlib import Path

import psutil

from extender.sandbox import objects, sandbox, until
from extender.sandbox.binaries import fetch
from tests.install.chart import HELM, Tools
from tests.install.release import Release

BATCH = 500
BURST = 300
IDLE_SECONDS = 10


def workload(name, replicas):
    """A Deployment whose pods weigh several kB, as real ones do."""
    deployment = objects.deployment(name, replicas, cpu="50m", annotations={f"note-{i}": "x" * 40 for i in range(8)})
    spec = deployment["spec"]["template"]["spec"]
    (app,) = spec["containers"]
    app["env"] = [{"name": f"SETTING_{i}", "value": "y" * 30} for i in range(15)]
    app["readinessProbe"] = app["livenessProbe"] = {"httpGet": {"path": "/healthz", "port": 8080}}
    spec["containers"].append({**app, "name": "proxy"})
    return deployment


def bound_pod(index, nodes):
    """Already on a node and with no controller, which fills a cluster several times faster."""
    pod = workload(f"app-{index // 10}", 1)["spec"]["template"]
    pod["metadata"]["name"] = f"pod-{index}"
    pod["spec"]["nodeName"] = f"n{index % nodes}"
    return {"apiVersion": "v1", "kind": "Pod", **pod}


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


async def millicores(processes, activity):
    def used():
        return [sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes]

    before, began = used(), time.monotonic()
    await activity
    return [1000 * (end - start) / (time.monotonic() - began) for start, end in zip(before, used(), strict=True)]


async def measure(nodes, pods, home):
    async with sandbox() as box:

        async def running(count):
            def all_ready():
                return sum(map(objects.is_ready, box.kubelet.pods.objects.values())) >= count

            await until(all_ready, f"{count} Ready pods", timeout=60 + count / 10, interval=0.2)

        await box.add(*(objects.node(f"n{i}", 16, cheap=i % 2 == 0, zone=f"z{i % 3}") for i in range(nodes)))
        for first in range(0, pods, BATCH):
            await box.add(*(bound_pod(index, nodes) for index in range(first, min(pods, first + BATCH))))
        await running(pods)
        print(f"{pods} pods are running on {nodes} nodes")

        release = Release(box, Tools([await fetch(HELM)], home))
        await release.install({"rebalance": {"mode": "on"}})
        evenkeel = await release.start_evenkeel()
        processes = [await release.start_scheduler(evenkeel), evenkeel]
        await until(lambda: evenkeel.metric("rebalancer_passes_total"), "a first plan")
        idle = await millicores(processes, asyncio.sleep(IDLE_SECONDS))

        burst = workload("burst", BURST)
        burst["spec"]["template"]["spec"]["schedulerName"] = "evenkeel"
        await box.add(burst)
        busy = await millicores(processes, running(pods + BURST))

        print(f"| Container | Peak memory | CPU at rest | CPU in a burst of {BURST} pods |\n|---|---|---|---|")
        for process, at_rest, in_burst in zip(processes, idle, busy, strict=True):
            print(f"| {process.name} | {peak_mib(process):.0f} MiB | {at_rest:.0f}m | {in_burst:.0f}m |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int)
    parser.add_argument("pods", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(arguments.nodes, arguments.pods, folder))
