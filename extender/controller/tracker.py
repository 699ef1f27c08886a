"""Follows each move to its end. It needs nothing but the ledger and the cluster, so any leader can take over.

    evict:  written down -> evicted -> replacement Ready ............... landed, or missed
    surge:  written down -> released -> replacement Ready -> evicted ... landed
    either: no Ready replacement by the deadline ....................... stalled
            never carried out, or its workload changed ................. dropped

A surge is undone by striking it from the ledger: `Sweeper` restores every released pod that the ledger does not cover.
"""

import logging
from time import time

from extender.controller.desk import Desk
from extender.controller.validation import CacheBehind, confirm_replicas, is_untouched
from extender.errors import ApiError
from extender.model import kinds
from extender.model.pods import Pod
from extender.model.units import format_duration
from extender.planning.state import MISSES_TO_STOP, InFlightMove, mid_move
from extender.planning.verdicts import Motive
from extender.planning.workload import Workload, is_serving
from extender.policy.ranking import Ranking

log = logging.getLogger(__name__)

_IN_TRANSIT = 10.0  # How long a request that we, or the last leader, sent may take to arrive.
_AFTERMATH = 10.0  # Controllers and budgets report a finished move a moment late.


class Tracker:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._landed_at: dict[str, float] = {}
        self._retry_at: dict[str, float] = {}
        self._first_refused_at: dict[str, float] = {}

    def mid_move(self) -> frozenset[str]:
        now = time()
        self._landed_at = {uid: at for uid, at in self._landed_at.items() if now - at < _AFTERMATH}
        return mid_move(self._desk.book.ledger, now).union(self._landed_at)

    async def follow(self) -> None:
        desk = self._desk
        for flight in list(desk.book.ledger.flights.values()):
            workload = Workload.of(flight.owner, desk.snapshot.cluster, desk.store.catalog)
            try:
                ending = await self._ending(flight, workload)
            except (ApiError, CacheBehind) as error:
                log.debug("cannot follow a move yet", extra={"pod": flight.pod, "cause": str(error)})
                continue
            if ending:
                await self._close(flight, workload, *ending)

    async def _ending(self, flight: InFlightMove, workload: Workload) -> tuple[str, str] | None:
        desk, now = self._desk, time()
        cluster = desk.snapshot.cluster
        old = cluster.pods.get(flight.pod_uid)
        if old and not old.terminating and not old.shape.rules.surge_record:
            if now - flight.started < min(_IN_TRANSIT, desk.settings.lease_duration):
                return None
            raw = await desk.api.get(kinds.POD, flight.namespace, flight.pod)
            lost = now > flight.deadline or (raw and is_untouched(raw, flight))
            return ("dropped", "it was never carried out, or has been undone") if lost else None

        released = old if old and not old.terminating else None
        if released and (desk.settings.rebalance != "on" or desk.settings.surge == "off"):
            return "dropped", "surge moves are turned off"
        if workload.controller is None or workload.generation != flight.generation:
            if released and await self._outlasts_change(flight, workload, released):
                return None
            return "dropped", "its workload was scaled, rolled or deleted"

        new = [
            pod
            for pod in cluster.replicas_of(flight.owner_uid)
            if flight.is_new(pod) and pod.node in cluster.node_infos
        ]
        gains = [pod for pod in new if self._is_gain(flight, pod)]
        ready = [pod for pod in gains or new if self._is_available(pod, workload)]
        if new and not gains and (ready or released):
            return "missed", f"the replacement landed on {new[0].node}, which is no better"
        if ready and not released:
            return "landed", f"the replacement {ready[0].name} is Ready on {ready[0].node}"
        if now > flight.deadline:
            waited = format_duration(flight.deadline - flight.started)
            return (
                "stalled",
                f"{'the old pod could not be evicted' if ready else 'no replacement was Ready'} in {waited}",
            )
        if ready and released and self._can_spare(workload):
            await self._evict(flight, workload)
        return None

    async def _outlasts_change(self, flight: InFlightMove, workload: Workload, released: Pod) -> bool:
        """Evicts the released pod if the changed workload can spare it. False means that it should go back."""
        if workload.controller is None or workload.parent is None or time() > flight.deadline:
            return False
        if self._can_spare(workload):
            return await self._evict(flight, workload)
        # A ReplicaSet that wants no pods would delete it at once, while the next revision is not up yet. That is
        # right only if the strategy has become Recreate.
        return workload.replicas == 0 and not workload.parent.recreates

    def _can_spare(self, workload: Workload) -> bool:
        cluster, deployment = self._desk.snapshot.cluster, workload.parent
        if deployment is None:
            return False
        revisions = self._desk.store.catalog.revisions(deployment.uid)
        pods = (pod for uid in revisions for pod in cluster.replicas_of(uid))
        return sum(self._is_available(pod, workload) for pod in pods) >= deployment.replicas

    def _is_available(self, pod: Pod, workload: Workload) -> bool:
        warm_up = workload.controller.min_ready if workload.controller else 0
        return is_serving(pod, self._desk.snapshot.cluster) and (
            not warm_up or time() - (pod.ready_since or 0) >= warm_up
        )

    def _is_gain(self, flight: InFlightMove, replacement: Pod) -> bool:
        cluster = self._desk.snapshot.cluster
        source = cluster.node_infos.get(flight.source)
        if replacement.node == flight.source:
            return False
        if replacement.node == flight.target or source is None or flight.motive == Motive.CONSTRAINT:
            return True
        landed = cluster.node_infos[replacement.node]
        if flight.motive == Motive.HEALTH:  # The source may have recovered since.
            return not landed.fault
        ranking = Ranking(cluster, self._desk.settings.policy, replacement)
        return ranking.grounds(landed) < ranking.grounds(source)

    async def _evict(self, flight: InFlightMove, workload: Workload) -> bool:
        """Ends a surge. False if it was refused; its budget may only be slow to count the replacement."""
        desk = self._desk
        if time() < self._retry_at.get(flight.pod_uid, 0.0):
            return True
        await confirm_replicas(desk.api, desk.snapshot.cluster, workload)
        raw = await desk.api.get(kinds.POD, flight.namespace, flight.pod)
        ours = raw and raw["metadata"]["uid"] == flight.pod_uid and not raw["metadata"].get("deletionTimestamp")
        if raw is None or not ours or is_untouched(raw, flight) or not desk.may_act():
            return True
        try:
            await desk.api.evict(raw)
        except ApiError as error:
            now, by_budget = time(), "DisruptionBudget" in error.causes
            wait = min(30.0, max(0.25, (now - flight.started) / 10))
            self._retry_at[flight.pod_uid] = now + (wait if by_budget else max(wait, error.retry_after))
            if error.status not in (404, 409):
                if not by_budget or now - self._first_refused_at.setdefault(flight.pod_uid, now) > _AFTERMATH:
                    desk.reporter.move(flight, workload, "refused", str(error))
                return False
        return True

    async def _close(self, flight: InFlightMove, workload: Workload, outcome: str, note: str) -> None:
        desk, now = self._desk, time()
        ledger = desk.book.ledger
        del ledger.flights[flight.owner_uid]
        self._retry_at.pop(flight.pod_uid, None)
        self._first_refused_at.pop(flight.pod_uid, None)
        if outcome == "landed":
            ledger.backoffs.pop(flight.owner_uid, None)
            self._landed_at[flight.owner_uid] = now
        elif outcome != "dropped":
            target = desk.snapshot.cluster.node_infos.get(flight.target)
            backoff = ledger.note_miss(workload, target.node if target else None, desk.settings.backoff, now)
            if backoff.misses >= MISSES_TO_STOP:
                note += f"; after {backoff.misses} misses it stops until the target or the template changes"
            else:
                note += f"; backing off for {format_duration(backoff.until - now)}"
        await desk.book.save()
        desk.reporter.move(flight, workload, outcome, note)
