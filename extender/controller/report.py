"""Tells people what the rebalancer does: Events, the log, metrics and the status page. It says each thing once."""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import time
from typing import NamedTuple

from extender import metrics
from extender.controller.api import Api
from extender.model.fields import Owner
from extender.model.pods import Pod
from extender.planning.checks import PlanInput
from extender.planning.planner import Plan
from extender.planning.state import CONFIG_MAP, HOUR, InFlightMove
from extender.planning.verdicts import Block
from extender.planning.workload import Workload

log = logging.getLogger(__name__)

PAUSES = ("stale-cache", "scheduler", "misses", "ledger", "api")
_EVENTS = {
    "started": "Moving",
    "landed": "Moved",
    "missed": "MoveMissed",
    "stalled": "MoveMissed",
    "refused": "MoveBlocked",
    "undone": "MoveUndone",
}
# Nothing to block, or told already.
_NOT_NEWS = (Block.NOT_OURS, Block.NO_FIT, Block.NO_GAIN, Block.AVOIDS_SPOT, Block.REFUSED)


class MoveEvent(NamedTuple):
    at: float
    pod: str
    source: str
    target: str
    outcome: str
    note: str


@dataclass
class Status:
    """What the status page shows. Only the leader has a plan."""

    leading: bool = False
    holder: str = ""
    paused: dict[str, str] = field(default_factory=dict)
    plan: Plan = field(default_factory=Plan)
    planned_at: float = 0.0
    flights: list[InFlightMove] = field(default_factory=list)
    recent: deque[MoveEvent] = field(default_factory=lambda: deque(maxlen=50))  # Oldest first.
    costs_pending: int = 0  # Deletion costs still to be written.


class Reporter:
    def __init__(self, api: Api, status: Status) -> None:
        self._api, self._status = api, status
        self._told: dict[tuple[str, str], float] = {}  # When each thing that we have said was last true.
        self.paused({})

    def move(self, flight: InFlightMove, workload: Workload, outcome: str, note: str) -> None:
        pod, bad = f"{flight.namespace}/{flight.pod}", outcome in ("missed", "stalled", "refused")
        metrics.MOVES.labels(outcome).inc()
        if outcome == "refused" and not self._is_news(workload.top.uid, outcome):
            return
        self._status.recent.append(MoveEvent(time(), pod, flight.source, flight.target, outcome, note))
        facts = {"pod": pod, "from": flight.source, "to": flight.target, "reason": note}
        log.log(logging.WARNING if bad else logging.INFO, f"move {outcome}", extra=facts)
        if outcome in _EVENTS:
            text = f"{flight.pod} from {flight.source} to {flight.target}: {note}"
            self._api.event(flight.namespace, workload.top, _EVENTS[outcome], text, warning=bad)

    def plan(self, plan: Plan, inputs: PlanInput) -> Iterator[None]:
        self._status.plan, self._status.planned_at = plan, inputs.now
        metrics.MOVES_PLANNED.set(len(plan.moves))
        blocks: Counter[Block] = Counter()
        for stay in plan.stays:
            blocks[stay.block] += 1
            if stay.block not in _NOT_NEWS:
                self._once(stay.pod, inputs, stay.block, "MoveBlocked", f"{stay.pod.name} stays: {stay.reason}")
            yield
        for block in Block:
            metrics.BLOCKED_PODS.labels(block).set(blocks[block])
        for move in plan.moves if inputs.settings.rebalance == "dry-run" else ():
            pod = move.pod
            note = f"would move {pod.name} from {pod.node} to {move.target}: {move.reason}"
            if self._once(pod, inputs, pod.uid, "WouldMove", note):
                log.info(
                    "would move", extra={"pod": pod.key, "from": pod.node, "to": move.target, "reason": move.reason}
                )
            yield
        self._told = {key: at for key, at in self._told.items() if inputs.now - at < HOUR}

    def paused(self, reasons: dict[str, str], config_map_uid: str = "") -> None:
        for reason in PAUSES:
            metrics.PAUSED.labels(reason).set(reason in reasons)
            if reason in reasons and reason not in self._status.paused:
                log.warning(f"all moves are paused: {reasons[reason]}", extra={"reason": reason})
                if reason in ("misses", "scheduler") and self._is_news("", reason):
                    ours = Owner("ConfigMap", CONFIG_MAP, config_map_uid)
                    self._api.event(self._api.namespace, ours, "MovesPaused", reasons[reason], warning=True)
        self._status.paused = reasons

    def stand_by(self) -> None:
        self._status.plan, self._status.flights = Plan(), []
        self.paused({})
        metrics.MOVES_PLANNED.set(0)
        metrics.MOVES_IN_FLIGHT.set(0)
        metrics.BLOCKED_PODS.clear()

    def _once(self, pod: Pod, inputs: PlanInput, topic: str, reason: str, note: str) -> bool:
        owner = pod.shape.owner
        about = Workload.of(owner, inputs.cluster, inputs.catalog).top if owner else Owner("Pod", pod.name, pod.uid)
        if not self._is_news(about.uid, topic):
            return False
        if not self._api.event(pod.shape.namespace, about, reason, note):
            del self._told[about.uid, topic]  # The next plan will try again.
            return False
        return True

    def _is_news(self, uid: str, topic: str) -> bool:
        news = (uid, topic) not in self._told
        self._told[uid, topic] = time()
        return news
