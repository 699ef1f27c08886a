"""Writes deletion costs: rarely, in batches, and slowly enough for the API server not to notice."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial
from time import monotonic

from extender import metrics
from extender.controller.desk import Desk
from extender.controller.undo import edit_pod
from extender.errors import ApiError
from extender.model.annotations import COST_MARK, DELETION_COST, cost_mark, parse_deletion_cost
from extender.model.fields import EMPTY, Json
from extender.planning.scale_down import wanted_costs
from extender.planning.workload import Workload

log = logging.getLogger(__name__)

_WRITES_A_SECOND = 25
_BATCH = 25  # Moves in flight are looked at between batches.
_ECHO_WAIT = 30.0


class CostWriter:
    def __init__(self, desk: Desk) -> None:
        self.queue: dict[str, int] = {}  # By pod UID.
        self._desk = desk
        self._unseen: dict[str, tuple[int, float]] = {}  # Written, and not yet back from the watch.
        self._next_round = 0.0
        self._complaint = ""

    async def work(self) -> None:
        desk = self._desk
        if not self.queue and monotonic() >= self._next_round and self._caught_up():
            self._next_round = monotonic() + desk.settings.rebalance_interval
            await desk.pacer.run(self._review())
        for uid in list(self.queue)[:_BATCH]:
            if not desk.may_act():
                return
            value, pod = self.queue.pop(uid), desk.snapshot.cluster.pods.get(uid)
            if pod is None or pod.shape.owner is None:
                continue
            try:
                if await edit_pod(desk.api, pod.shape.namespace, pod.name, uid, partial(_set_cost, value)):
                    metrics.DELETION_COST_WRITES.inc()
                    self._unseen[uid] = value, monotonic()
            except ApiError as error:
                self._give_up(pod.shape.owner.uid, error)
                return
            await asyncio.sleep(1 / _WRITES_A_SECOND)

    def _give_up(self, owner_uid: str, error: ApiError) -> None:
        """Leave this workload for a later round, and go on with the others."""
        for pod in self._desk.snapshot.cluster.replicas_of(owner_uid):
            self.queue.pop(pod.uid, None)
        self._desk.snapshot.touched.add(owner_uid)
        self._next_round = monotonic() + max(2.0, error.retry_after, self._desk.settings.rebalance_interval)
        if self._complaint != str(error.status):
            self._complaint = str(error.status)
            log.warning(f"cannot write deletion costs, will retry: {error}")

    def _caught_up(self) -> bool:
        pods = self._desk.snapshot.cluster.pods
        self._unseen = {
            uid: (value, at)
            for uid, (value, at) in self._unseen.items()
            if uid in pods and pods[uid].deletion_cost != (value, True) and monotonic() - at < _ECHO_WAIT
        }
        return not self._unseen

    def _review(self) -> Iterator[None]:
        desk = self._desk
        cluster, touched = desk.snapshot.cluster, desk.snapshot.touched
        for uid in list(touched):
            yield
            owner = next(iter(cluster.owners[uid].shapes)).owner if uid in cluster.owners else None
            if owner is not None:
                workload = Workload.of(owner, cluster, desk.store.catalog)
                controller = workload.controller
                if controller and (cluster.owners[uid].live > controller.replicas or uid in desk.book.ledger.flights):
                    continue  # It is being scaled down by the costs as they stand, or is about to change again.
                for pod_uid, value in (yield from wanted_costs(cluster, desk.settings, uid)).items():
                    if cluster.pods[pod_uid].deletion_cost != (value, True):
                        self.queue[pod_uid] = value
            touched.discard(uid)


def _set_cost(value: int, meta: Json) -> Json | None:
    current = parse_deletion_cost(meta.get("annotations") or EMPTY)
    if meta.get("deletionTimestamp") or (current and (not current.ours or current.value == value)):
        return None
    return {"annotations": {DELETION_COST: str(value), COST_MARK: cost_mark(value)}}
