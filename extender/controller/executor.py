"""Starts the moves of a plan that are due, each after checking it again."""

import logging
from collections.abc import Callable, Container
from dataclasses import replace
from time import time
from typing import NamedTuple

from extender.controller.desk import Desk
from extender.controller.validation import CacheBehind, confirm_move, is_untouched
from extender.errors import ApiError
from extender.model import kinds
from extender.model.fields import Json
from extender.planning import surge
from extender.planning.evaluator import MoveEvaluator
from extender.planning.planner import Plan, finish
from extender.planning.simulation import Simulation
from extender.planning.state import InFlightMove, uid_end
from extender.planning.verdicts import Move
from extender.planning.workload import Workload

log = logging.getLogger(__name__)

_LONGEST_HOLD = 300.0
_RECHECKS_A_PASS = 20


class _Hold(NamedTuple):
    until: float
    length: float
    message: str


class Mover:
    def __init__(self, desk: Desk, may_start: Callable[[], bool]) -> None:
        self._desk, self._may_start = desk, may_start
        self._holds: dict[str, _Hold] = {}

    def refusals(self) -> dict[str, str]:
        """Controllers that sit out for a while after a refusal, so that they hold up nobody."""
        now = time()
        self._holds = {uid: hold for uid, hold in self._holds.items() if now < hold.until + 2 * _LONGEST_HOLD}
        return {uid: hold.message for uid, hold in self._holds.items() if now < hold.until}

    async def start_due(self, plan: Plan, unavailable: Container[str]) -> None:
        desk = self._desk
        await desk.pacer.run(desk.snapshot.catch_up())
        waiting: list[Move] = []  # Moves that the plan puts first keep their room.
        seen: set[str] = set()
        rechecks = 0
        async for planned in desk.pacer.paced(plan.moves):
            ledger = desk.book.ledger
            if len(ledger.flights) >= desk.settings.max_moves or ledger.full or rechecks >= _RECHECKS_A_PASS:
                return
            assert planned.pod.shape.owner is not None
            uid = planned.pod.shape.owner.uid
            due = uid not in seen and uid not in ledger.flights and uid not in unavailable
            seen.add(uid)
            move = self._still_right(planned, waiting) if due and self._settled(planned) else None
            rechecks += move is not None
            if move is None or not await self._start(move):
                waiting.append(planned)

    def _settled(self, move: Move) -> bool:
        desk, now = self._desk, time()
        cluster, settle = desk.snapshot.cluster, desk.settings.settle_time
        target, owner = cluster.node_infos.get(move.target), move.pod.shape.owner
        if target is None or owner is None or move.pod.ready_since is None:
            return False
        healthy_since = max(target.node.changed_at, desk.store.recovered_at.get(move.target, 0.0))
        if settle and now - max(healthy_since, move.pod.ready_since) < settle:
            return False
        controller = desk.store.catalog.controller(owner)
        warm_up = controller.min_ready if controller else 0
        return not warm_up or all(now - (pod.ready_since or now) >= warm_up for pod in cluster.replicas_of(owner.uid))

    def _still_right(self, planned: Move, waiting: list[Move]) -> Move | None:
        """Judge the pod again: on the cluster as it is now, with none of the plan's other moves taken for granted."""
        cluster = self._desk.snapshot.cluster
        pod = cluster.pods.get(planned.pod.uid)
        if pod is None or pod.terminating or pod.node != planned.pod.node or pod.node not in cluster.node_infos:
            return None
        inputs, simulation = replace(self._desk.inputs(), refused=self.refusals()), Simulation(cluster)
        simulation.land(inputs.ledger.flights.values())
        evaluator = MoveEvaluator(inputs)
        evaluator.emptying.update(move.pod.node for move in waiting if move.empties)
        move = evaluator.verdict(pod, expected=waiting)
        finish(simulation.undo())
        # A lesser move than the planned one is a detour: the plan's earlier moves have yet to make room.
        as_planned = isinstance(move, Move) and move.motive is planned.motive and move.saving >= planned.saving
        return move if isinstance(move, Move) and as_planned and self._settled(move) else None

    async def _start(self, move: Move) -> bool:
        desk, pod = self._desk, move.pod
        cluster, ledger = desk.snapshot.cluster, desk.book.ledger
        assert pod.shape.owner is not None
        workload = Workload.of(pod.shape.owner, cluster, desk.store.catalog)
        flight = self._flight(move, workload)
        try:
            raw = await confirm_move(desk.api, cluster, move, workload)
        except CacheBehind as behind:
            log.debug("a move waits for the cache", extra={"pod": pod.key, "behind": str(behind)})
            return False
        except ApiError as error:
            self._refused(flight, workload, error)
            return False
        if not self._may_start():
            return False

        history = ledger.moves.setdefault(workload.top.uid, [])
        emptied = dict(ledger.emptied)
        ledger.flights[flight.owner_uid] = flight
        history.append(round(flight.started))
        if move.empties:
            ledger.emptied[pod.node] = round(flight.started)
        await desk.book.save()
        if await self._act(move, flight, workload, raw):
            return True
        del ledger.flights[flight.owner_uid]
        history.pop()
        ledger.emptied = emptied
        await desk.book.save()
        return False

    async def _act(self, move: Move, flight: InFlightMove, workload: Workload, raw: Json) -> bool:
        """Returns False only if the pod is sure to be untouched."""
        desk = self._desk
        changes, replicas = desk.snapshot.changes, desk.snapshot.cluster.replicas_of(flight.owner_uid)
        changed = any(pod.uid in changes.pods or pod.node in changes.nodes for pod in replicas)
        if changed or move.target in changes.nodes or not self._may_start():
            return False
        # Nothing can fence a leader that freezes from here until its request is sent. What is left to protect the
        # workload then is the request's preconditions, and the pod's budget.
        try:
            if move.surge:
                await desk.api.patch_metadata(raw, surge.release(raw, workload, move.target))
            else:
                await desk.api.evict(raw)
        except ApiError as error:
            if error.status in (404, 409):
                desk.reporter.move(flight, workload, "dropped", "the pod changed or went first")
                return False
            if await self._untouched(flight, error):
                self._refused(flight, workload, error)
                return False
            # An eviction that hangs, as in a dead webhook, stalls this loop. It must not be tried again at once.
            self._hold(flight, error)
        else:
            self._holds.pop(flight.owner_uid, None)
        desk.reporter.move(flight, workload, "started", move.reason + (" (replacement first)" if move.surge else ""))
        return True

    async def _untouched(self, flight: InFlightMove, error: ApiError) -> bool:
        if error.status in (0, 504):
            return False  # The request may still be on its way.
        if error.status < 500:
            return True
        raw = await self._desk.api.get(kinds.POD, flight.namespace, flight.pod)
        return raw is not None and is_untouched(raw, flight)

    def _refused(self, flight: InFlightMove, workload: Workload, error: ApiError) -> None:
        self._hold(flight, error)
        self._desk.reporter.move(flight, workload, "refused", str(error))

    def _hold(self, flight: InFlightMove, error: ApiError) -> None:
        before = self._holds.get(flight.owner_uid)
        length = min(2 * before.length if before else max(1.0, self._desk.settings.rebalance_interval), _LONGEST_HOLD)
        self._holds[flight.owner_uid] = _Hold(time() + max(length, error.retry_after), length, str(error))

    def _flight(self, move: Move, workload: Workload) -> InFlightMove:
        now, replicas = time(), self._desk.snapshot.cluster.replicas_of(workload.owner.uid)
        newest = max(pod.created for pod in replicas)
        timeout = self._desk.settings.move_timeout
        if workload.parent and workload.parent.deadline:
            timeout = min(timeout, workload.parent.deadline)
        return InFlightMove(
            namespace=move.pod.shape.namespace,
            pod=move.pod.name,
            pod_uid=move.pod.uid,
            owner_kind=workload.owner.kind,
            owner_name=workload.owner.name,
            owner_uid=workload.owner.uid,
            source=move.pod.node,
            target=move.target,
            motive=move.motive.value,
            surge=move.surge,
            started=now,
            deadline=now + timeout,
            generation=workload.generation,
            newest=newest,
            newest_uids=[uid_end(pod) for pod in replicas if pod.created == newest],
        )
