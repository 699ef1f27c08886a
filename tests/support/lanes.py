"""Gives each workload nodes of its own, so that many cases run side by side in one cluster and start when told to."""

import asyncio

from extender.sandbox import objects
from extender.sandbox.objects import name_of, node


def in_lane(app, replicas, build=objects.deployment, **options):
    return build(app, replicas, nodeSelector={"lane": app}, **options)


async def strand(cluster, *workloads):
    """Runs each workload made by `in_lane` on its on-demand node, `d-APP`."""
    await cluster.add(*(node(f"d-{app}", 8, labels={"lane": app}) for app in map(name_of, workloads)))
    await cluster.add(*workloads)
    await asyncio.gather(*(cluster.ready(name_of(workload), workload["spec"]["replicas"]) for workload in workloads))
    await cluster.recorder.catch_up()


async def offer(cluster, *apps, cpu=8):
    """Adds each workload's cheap node, `s-APP`."""
    await cluster.add(*(node(f"s-{app}", cpu, cheap=True, labels={"lane": app}) for app in apps))
