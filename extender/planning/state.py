"""What the rebalancer remembers across restarts and leaders. Times are seconds since the epoch.

The fields' names are the stored format. One that is added needs a default, which is then left out of the ConfigMap, so
that an older release can still read it. Only `controller.state` changes any of this.
"""

import hashlib
from enum import StrEnum

from msgspec import Struct, field

from extender.model.fields import Owner
from extender.model.nodes import Node
from extender.model.pods import Pod
from extender.planning.workload import Workload

HOUR = 3600.0
WORKLOADS_AN_HOUR = 2000  # Their moves have to fit in the ConfigMap.
_PATIENCE = 120.0
_MISSES_TO_PAUSE, _WORKLOADS_TO_PAUSE = 5, 3


class Phase(StrEnum):
    """How far a move has come. `controller.phases` has the diagram."""

    VALIDATED = "validated"
    EVICTED = "evicted"
    RELEASED = "released"
    READY = "ready"
    PROVEN = "proven"


class InFlightMove(Struct, frozen=True, omit_defaults=True):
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
    phase: Phase = Phase.VALIDATED
    replicas: int = 0  # The most that its controller has wanted since.
    replacement: str = ""  # Its UID, once we know which pod that is,
    landed_on: str = ""  # and its node.
    ready_at: float = 0.0  # When we first saw it Ready,
    ready_since: float = 0.0  # what its node's clock said of that,
    restarts: int = 0  # and how often it had restarted by then.

    @property
    def owner(self) -> Owner:
        return Owner(self.owner_kind, self.owner_name, self.owner_uid)

    @property
    def has_ready_replacement(self) -> bool:
        return self.phase in (Phase.READY, Phase.PROVEN)

    @property
    def takes_slot(self) -> bool:
        """Whether it counts towards `EVENKEEL_MAX_MOVES`: its workload is a pod short, or has one too many."""
        return self.surge or not self.has_ready_replacement

    def is_new(self, pod: Pod) -> bool:
        return pod.created > self.newest or (pod.created == self.newest and uid_end(pod) not in self.newest_uids)


class Backoff(Struct, frozen=True, omit_defaults=True):
    """The misses of one controller's moves."""

    misses: int
    until: float
    template: str
    targets: list[str]  # Fingerprints of the nodes that were missed.
    off_unhealthy: bool = False  # The last miss was a move off an unhealthy node.
    came_back: bool = False  # A pod has had to come back, so a move that lands does not end the streak.
    short_of: int = 0  # A controller that we cannot see made no replacement. This many pods is what it had.


class NodeBackoff(Struct, frozen=True, omit_defaults=True):
    """The misses of the moves to one node."""

    misses: int
    until: float
    fingerprint: str
    failed_pod: str = ""  # The UID of the latest replacement that failed there.


class Arrival(Struct, frozen=True):
    """A move that landed, remembered in case its pod has to come back."""

    at: int
    fingerprint: str
    count: int  # The controller's replicas on the node, with this one.
    replicas: int
    generation: int


class RebalancerState(Struct, omit_defaults=True):
    """The `state` of our ConfigMap."""

    in_flight: dict[str, InFlightMove] = field(default_factory=dict, name="flights")  # By the UID of the controller,
    backoffs: dict[str, Backoff] = {}  # and so are these,
    arrivals: dict[str, dict[str, Arrival]] = {}  # these, then by node,
    rescues: dict[str, list[int]] = {}  # and these: when each round of rescues began.
    misses: dict[str, list[int | float]] = {}  # In the last hour, by the UID of the workload,
    moves: dict[str, list[int | float]] = {}  # and so are these.
    node_backoffs: dict[str, NodeBackoff] = {}
    emptied: dict[str, int | float] = {}  # On-demand nodes that a pod left for a cheaper pool, and when.

    def moves_made(self, workload: Workload, now: float) -> int:
        return sum(now - at < HOUR for at in self.moves.get(workload.top.uid, ()))

    def being_emptied(self, now: float) -> set[str]:
        return {node for node, at in self.emptied.items() if now - at < HOUR}

    def mid_move(self, now: float) -> frozenset[str]:
        """The controllers that keep their place in a plan while they wait for a replacement."""
        return frozenset(
            uid for uid, move in self.in_flight.items() if move.has_ready_replacement or now - move.started < _PATIENCE
        )

    def pauses(self, now: float) -> dict[str, str]:
        """What stops every move but those off a sick node, by the label of `evenkeel_rebalancer_paused`."""
        pauses = {}
        misses = [count for times in self.misses.values() if (count := sum(now - at < HOUR for at in times))]
        # One stubborn workload is not enough to stop the others.
        if sum(misses) >= _MISSES_TO_PAUSE and len(misses) >= _WORKLOADS_TO_PAUSE:
            pauses["misses"] = f"too many misses: {sum(misses)} moves of {len(misses)} workloads missed within an hour"
        if sum(any(now - at < HOUR for at in times) for times in self.moves.values()) >= WORKLOADS_AN_HOUR:
            pauses["move-limit"] = f"{WORKLOADS_AN_HOUR:,} workloads have moved within an hour, which is the limit"
        return pauses


def uid_end(pod: Pod) -> str:
    return pod.uid[-8:]


def fingerprint(node: Node) -> str:
    """Changes when the node is replaced, or gets other labels, taints or capacity.

    Fingerprints are stored, so the text that is hashed must stay as it is. Taints that mirror a condition are left out.
    """
    taints = [
        f"Taint(key={key!r}, value={value!r}, effect={effect!r})"
        for key, value, effect in node.hard_taints
        if not (key.startswith("node.kubernetes.io/") and key.endswith(("-pressure", "not-ready", "unreachable")))
    ]
    cpu, memory, other = node.allocatable
    facts = (
        f"({node.uid!r}, {sorted(node.labels.items())!r}, ({', '.join(taints)}{',' * (len(taints) == 1)}), "
        f"Resources(cpu={cpu}, memory={memory}, other={other!r}))"
    )
    return hashlib.sha256(facts.encode()).hexdigest()[:12]
