"""Keeps the metric of what the nodes cost up to date. On a large cluster that takes too long for a scrape."""

import asyncio
from collections import defaultdict
from itertools import product
from time import monotonic

from extender import metrics
from extender.pacing import Pacer
from extender.planning.prices import price_of
from extender.settings import Settings
from extender.state.cluster import Cluster
from extender.state.node_kinds import RESERVED

_INTERVAL = 1.0
_REST = 200  # It takes at most this small a part of the time.


async def measure_costs(cluster: Cluster, settings: Settings, pacer: Pacer) -> None:
    while True:
        started, costs = monotonic(), defaultdict[tuple[int, bool], float](float)
        async for info in pacer.paced(list(cluster.node_infos.values())):
            price = price_of(info, settings)
            costs[info.group.pool, price.estimated] += price.hourly
        for pool, estimated in product(range(RESERVED, cluster.nodes.on_demand + 1), (False, True)):
            labels = cluster.nodes.kinds.pool_name(pool), "estimated" if estimated else "known"
            metrics.HOURLY_COST.labels(*labels).set(round(costs[pool, estimated], 6))
        await asyncio.sleep(max(_INTERVAL, _REST * (monotonic() - started)))
