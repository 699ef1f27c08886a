"""The first lines of what the rebalancer is doing, means to do and will not do."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from extender.controller.report import MoveEvent, Status
from extender.model.pods import Pod
from extender.planning.state import InFlightMove
from extender.planning.verdicts import Block, Move, Stay
from extender.settings import Settings
from extender.state.cluster import Cluster

LINES = 25


@dataclass
class Staying:
    """The pods of one controller that stay for the same kind of reason."""

    first: Stay
    pods: int = 0


class Agenda:
    def __init__(self, status: Status, cluster: Cluster, needle: str) -> None:
        self.in_flight: list[tuple[InFlightMove, str]] = []  # Each with its reason.
        self.released: list[Pod] = []  # By a surge move that this replica does not follow.
        self.moves: list[Move] = []
        self.move_count = 0
        self.once_adopted: list[Move] = []
        self.once_adopted_count = 0
        self.recent: list[MoveEvent] = []
        self.stays: list[Staying] = []
        self.blocks: Counter[Block] = Counter()
        self._status, self._cluster, self._needle = status, cluster, needle

    def steps(self) -> Iterator[None]:
        status, plan = self._status, self._status.plan  # A plan is replaced, never changed.
        starts = {event.pod: event for event in status.recent if event.outcome == "started"}
        recent = [h for h in reversed(status.recent) if self._keeps(h.pod, h.source, h.target)]
        for started in status.in_flight:
            key = f"{started.namespace}/{started.pod}"
            if self._keeps(key, started.source, started.target) and len(self.in_flight) < LINES:
                self.in_flight.append((started, starts[key].note if key in starts else started.motive))
                recent = [event for event in recent if event is not starts.get(key)]
        self.recent = recent[:LINES]
        flying = {move.pod_uid for move in status.in_flight}
        released = [pod for uid, pod in self._cluster.released.items() if uid not in flying and not pod.terminating]
        self.released = [pod for pod in released if self._keeps(pod.key, pod.node)][:LINES]
        for move in plan.moves:
            if move.pod.uid not in flying and self._keeps(move.pod.key, move.pod.node, move.target):
                self.move_count += 1
                if len(self.moves) < LINES:
                    self.moves.append(move)
            yield
        for move in status.once_adopted:
            if self._keeps(move.pod.key, move.pod.node, move.target):
                self.once_adopted_count += 1
                if len(self.once_adopted) < LINES:
                    self.once_adopted.append(move)
            yield
        by_block: dict[Block, dict[object, Staying]] = {}
        for stay in plan.stays:
            if self._keeps(stay.pod.key, stay.pod.node, stay.block):
                self.blocks[stay.block] += 1
                alike, whose = by_block.setdefault(stay.block, {}), stay.pod.shape.owner or stay.pod.uid
                if whose in alike or len(alike) < LINES:
                    alike.setdefault(whose, Staying(stay)).pods += 1
            yield
        # The reasons take turns, so that a common one cannot crowd a rare one off the page.
        turns = [(turn, block, s) for block, alike in by_block.items() for turn, s in enumerate(alike.values())]
        shown = sorted(turns, key=lambda entry: entry[:2])[:LINES]
        self.stays = sorted((staying for *_, staying in shown), key=lambda s: (s.first.block, s.first.pod.key))

    def _keeps(self, *names: str) -> bool:
        return not self._needle or self._needle in " ".join(names).lower()


def why_no_plan(status: Status, settings: Settings) -> str:
    """Empty if there is one."""
    if settings.rebalance == "off":
        return (
            "EVENKEEL_REBALANCE is off, so nothing is planned or moved. "
            "Set it to dry-run, or run `evenkeel plan`, to see what would move."
        )
    if not status.leading:
        whose = f"{status.holder} holds the Lease" if status.holder else "no replica holds the Lease yet"
        return f"Only the leader plans, and {whose}. Open the leader's page, or run `evenkeel plan`."
    return "" if status.planned_at else "This replica leads, and has not made its first plan yet."
