"""What the rebalancer remembers across restarts and leaders, and its form in our ConfigMap. Times are epoch seconds."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson

from extender.model.fields import Json, Owner, parser
from extender.model.nodes import Node
from extender.model.pods import Pod
from extender.model.units import format_duration
from extender.planning.verdicts import Block, Refusal
from extender.planning.workload import Workload

CONFIG_MAP = "evenkeel-state"
FORMAT = "1"
HOUR = 3600.0
MISSES_TO_STOP = 3
_PATIENCE = 120.0
_LONGEST_BACKOFF = 24 * HOUR
_MISSES_TO_PAUSE, _WORKLOADS_TO_PAUSE = 5, 3
# A ConfigMap holds 1 MiB. These two bounds keep us well inside it.
_BACKOFFS_KEPT = 1000
_WORKLOADS_AN_HOUR = 2000
_Record = TypeVar("_Record", "InFlightMove", "Backoff")


@dataclass(frozen=True)
class InFlightMove:
    """A move that has started. It is written down before the pod is touched."""

    namespace: str
    pod: str
    pod_uid: str
    owner_kind: str
    owner_name: str
    owner_uid: str
    source: str
    target: str
    motive: str
    surge: bool
    started: float
    deadline: float
    generation: int
    newest: float  # When the youngest replicas were created,
    newest_uids: list[str]  # and the ends of their UIDs. Any pod that is younger, or is not among them, is new.

    @property
    def owner(self) -> Owner:
        return Owner(self.owner_kind, self.owner_name, self.owner_uid)

    def is_new(self, pod: Pod) -> bool:
        return pod.created > self.newest or (pod.created == self.newest and uid_end(pod) not in self.newest_uids)


@dataclass(frozen=True)
class Backoff:
    misses: int
    until: float
    template: str
    targets: list[str]  # Fingerprints of the nodes that were missed.


@dataclass
class RebalancerState:
    flights: dict[str, InFlightMove] = field(default_factory=dict)  # By the UID of the pod's controller,
    backoffs: dict[str, Backoff] = field(default_factory=dict)  # and so are these.
    misses: dict[str, list[float]] = field(default_factory=dict)  # In the last hour, by the UID of the workload,
    moves: dict[str, list[float]] = field(default_factory=dict)  # and so are these.
    emptied: dict[str, float] = field(default_factory=dict)  # On-demand nodes that a pod left for a cheaper pool.

    def backed_off(self, workload: Workload, target: Node, now: float) -> Refusal | None:
        backoff = self.backoffs.get(workload.owner.uid)
        if backoff is None or backoff.template != workload.digest:
            return None
        if backoff.misses >= MISSES_TO_STOP:
            if fingerprint(target) not in backoff.targets:
                return None
            return Block.BACK_OFF, f"its moves missed {backoff.misses} times; stopped until target or template changes"
        if now < backoff.until:
            return Block.BACK_OFF, f"its last move missed; backing off for {format_duration(backoff.until - now)} more"
        return None

    def moves_made(self, workload: Workload, now: float) -> int:
        return sum(now - at < HOUR for at in self.moves.get(workload.top.uid, ()))

    def note_miss(self, workload: Workload, target: Node | None, first_backoff: float, now: float) -> Backoff:
        before = self.backoffs.pop(workload.owner.uid, None)
        if before is None or before.template != workload.digest:
            before = Backoff(0, 0.0, workload.digest, [])
        wait = min(first_backoff * 2 ** min(before.misses, 30), _LONGEST_BACKOFF)
        targets = [*before.targets[-15:], *([fingerprint(target)] if target else [])]
        backoff = self.backoffs[workload.owner.uid] = Backoff(before.misses + 1, now + wait, workload.digest, targets)
        self.misses.setdefault(workload.top.uid, []).append(round(now))
        return backoff

    def pause(self) -> str | None:
        """Why no move at all may start. One stubborn workload is not enough to stop the others."""
        count = sum(map(len, self.misses.values()))
        if count >= _MISSES_TO_PAUSE and len(self.misses) >= _WORKLOADS_TO_PAUSE:
            return f"too many misses: {count} moves of {len(self.misses)} workloads missed within an hour"
        return None

    @property
    def full(self) -> bool:
        return len(self.moves) >= _WORKLOADS_AN_HOUR

    def prune(self, now: float) -> None:
        for history in (self.misses, self.moves):
            for uid, times in list(history.items()):
                history[uid] = [at for at in times if now - at < HOUR]
                if not history[uid]:
                    del history[uid]
        self.emptied = {node: at for node, at in self.emptied.items() if now - at < HOUR}
        for uid in list(self.backoffs)[:-_BACKOFFS_KEPT]:
            del self.backoffs[uid]


def mid_move(ledger: RebalancerState, now: float) -> frozenset[str]:
    """The controllers that keep their place in a plan while they wait for a replacement."""
    return frozenset(uid for uid, flight in ledger.flights.items() if now - flight.started < _PATIENCE)


def uid_end(pod: Pod) -> str:
    return pod.uid[-8:]


def fingerprint(node: Node) -> str:
    facts = (node.uid, sorted(node.labels.items()), node.hard_taints, node.allocatable)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def encode(ledger: RebalancerState, settings: dict[str, str]) -> dict[str, str]:
    """The ConfigMap's `data`."""
    return {"format": FORMAT, "settings": orjson.dumps(settings).decode(), "state": orjson.dumps(ledger).decode()}


@parser
def decode(data: Json) -> tuple[RebalancerState, dict[str, str]]:
    if data["format"] != FORMAT:
        raise ValueError(f"it has format {data['format']!r}, and this release reads format {FORMAT}")
    state, settings = orjson.loads(data["state"]), orjson.loads(data["settings"])
    ledger = RebalancerState(
        flights={uid: _record(InFlightMove, raw) for uid, raw in state["flights"].items()},
        backoffs={uid: _record(Backoff, raw) for uid, raw in state["backoffs"].items()},
        misses={uid: [at + 0 for at in times] for uid, times in state["misses"].items()},
        moves={uid: [at + 0 for at in times] for uid, times in state["moves"].items()},
        emptied={node: at + 0 for node, at in state["emptied"].items()},
    )
    return ledger, {name: value + "" for name, value in settings.items()}


def _record(kind: type[_Record], raw: Json) -> _Record:
    values: dict[str, Any] = {}
    for spec in dataclasses.fields(kind):
        expected: Any = (int, float) if spec.type is float else getattr(spec.type, "__origin__", spec.type)
        if not isinstance(raw[spec.name], expected):
            raise ValueError(f"{spec.name} has the wrong type")
        values[spec.name] = raw[spec.name]
    return kind(**values)
