"""Seeded mixes of nodes and workloads, played on twin sets of nodes by the stock scheduler and by Evenkeel."""

import asyncio
import random
from collections import Counter
from typing import NamedTuple

from extender.sandbox import objects, until
from extender.sandbox.objects import app_of, is_ready, node_of

STOCK, OURS = "stock", "default-scheduler"
_SIZES = [(4, 16), (4, 16), (8, 16), (4, 32), (16, 64)]  # CPUs and GiB.
_REQUESTS = [None, None, (50, 64), (100, 128), (250, 256), (1000, 256), (100, 2048), (100, 4096)]  # Millicores and MiB.
_UNREQUESTED = (100, 200)
_FILL = 0.5  # Of the cluster, at most.


class Node(NamedTuple):
    cpu: int
    memory: int
    spot: bool


class Workload(NamedTuple):
    build: object
    replicas: int
    requests: tuple | None


class Mix(NamedTuple):
    seed: int
    nodes: list
    broken: int | None  # The node that starts no pod.
    workloads: list


class Outcome(NamedTuple):
    fullest: float  # The largest share of CPU or memory on any node.
    down: set  # The workloads of several replicas that have none Ready.
    pending: int


def draw(seed, *, cheap):
    rng = random.Random(seed)
    sizes = _SIZES[:1] if rng.random() < 0.25 else _SIZES
    count = rng.randint(4, 7)
    spot = rng.randint(1, count - 2) if cheap else 0
    nodes = [Node(*rng.choice(sizes), at < spot) for at in range(count)]
    room = [_FILL * sum(n.cpu * 1000 for n in nodes), _FILL * sum(n.memory * 1024 for n in nodes)]
    workloads = []
    for _ in range(rng.randint(8, 14)):
        build = rng.choice([objects.deployment] * 4 + [objects.job] * 2 + [objects.stateful_set])
        workload = Workload(build, rng.choice([1, 2, 2, 3, 5, 12]), rng.choice(_REQUESTS))
        left = [
            free - workload.replicas * need for free, need in zip(room, workload.requests or _UNREQUESTED, strict=True)
        ]
        if min(left) >= 0:
            room = left
            workloads.append(workload)
    broken = rng.choice([0, 0, rng.randrange(count)]) if cheap or rng.random() < 0.3 else None
    return Mix(seed, nodes, broken, workloads)


async def compare(cluster, mix):
    """The outcomes of the stock scheduler and of ours. The first must be running under the name `STOCK`."""
    lanes = {scheduler: f"{scheduler[:1]}{mix.seed}" for scheduler in (STOCK, OURS)}
    for lane in lanes.values():
        await cluster.add(
            *(
                objects.node(f"{lane}-{at}", n.cpu, memory=f"{n.memory}Gi", cheap=n.spot, labels={"lane": lane})
                for at, n in enumerate(mix.nodes)
            )
        )
        if mix.broken is not None:
            cluster.kubelet.fail(f"{lane}-{mix.broken}")
    await cluster.seen()
    return await asyncio.gather(*(_play(cluster, mix, lane, scheduler) for scheduler, lane in lanes.items()))


async def _play(cluster, mix, lane, scheduler):
    cpu, memory, down, pending = Counter(), Counter(), set(), 0
    for number, (build, replicas, requests) in enumerate(mix.workloads):
        app = f"{lane}-w{number}"
        resources = {"requests": {"cpu": f"{requests[0]}m", "memory": f"{requests[1]}Mi"}} if requests else {}
        containers = [{"name": "app", "image": "app:1", "resources": resources}]
        await cluster.add(
            build(app, replicas, containers=containers, nodeSelector={"lane": lane}, schedulerName=scheduler)
        )
        pods = await until(lambda: _settled(cluster, app, replicas), f"the pods of {app}", interval=0.01)  # noqa: B023
        for name in filter(None, map(node_of, pods)):
            cpu[name] += (requests or _UNREQUESTED)[0] / 1000
            memory[name] += (requests or _UNREQUESTED)[1] / 1024
        pending += sum(not node_of(pod) for pod in pods)
        if replicas > 1 and not any(map(is_ready, pods)):
            down.add(number)
    shares = (max(cpu[f"{lane}-{at}"] / n.cpu, memory[f"{lane}-{at}"] / n.memory) for at, n in enumerate(mix.nodes))
    return Outcome(max(shares), down, pending)


def _settled(cluster, app, replicas):
    """The workload's pods, once a kubelet has reported on each or the scheduler has given up on it."""
    pods = [pod for pod in cluster.kubelet.pods.objects.values() if app_of(pod) == app]
    refused = [objects.condition_of(pod, "PodScheduled").get("status") == "False" for pod in pods]
    done = [no or "containerStatuses" in pod["status"] for no, pod in zip(refused, pods, strict=True)]
    return len(pods) == replicas and all(done) and pods
