"""Keeps the health of nodes up to date, and reports the suspect ones in the log and the metrics."""

import asyncio
import logging
from time import monotonic, time

from extender import metrics
from extender.pacing import Pacer
from extender.state.freshness import Freshness
from extender.state.store import Store

log = logging.getLogger(__name__)

_INTERVAL = 0.25
_REST = 20  # A review takes at most this small a part of the time, however many pods are failing.


async def watch_node_health(store: Store, freshness: Freshness, pacer: Pacer, start_timeout: float) -> None:
    told: set[str] = set()
    while True:
        started = monotonic()
        if freshness.stale_reason(placing=True) is None:  # Behind a broken watch, every new pod looks stuck.
            await pacer.run(store.health.review(time(), start_timeout))
        suspects = store.health.suspects
        for name in suspects.keys() - told:
            log.warning(f"the node {name} is suspect: {suspects[name].reason}", extra={"node": name})
        for name in told - suspects.keys():
            log.info(f"the node {name} is no longer suspect", extra={"node": name})
        told = set(suspects)
        metrics.SUSPECT_NODES.set(len(told))
        await asyncio.sleep(max(_INTERVAL, _REST * (monotonic() - started)))
