"""Makes a plan, and takes the detours out of it where it can."""

from collections import Counter
from collections.abc import Iterator

from extender.rebalance.draft import Draft
from extender.rebalance.gates import Situation
from extender.rebalance.search import Plan, Search, Steps
from extender.rebalance.verdicts import Motive

__all__ = ["Plan", "Planner", "finish", "make_plan"]

_SECOND_TRY_UP_TO = 100  # Moves. A longer plan will have been made again many times before its end is reached.


class Planner:
    """For `content`, see `Search`."""

    def __init__(self, situation: Situation, content: dict[str, str] | None = None) -> None:
        self.plan = Plan()
        self.draft = Draft(situation.cluster)
        self._situation, self._content = situation, {} if content is None else content

    def steps(self) -> Steps:
        """Leaves the cluster as it would be afterwards; `draft.undo` puts it back."""
        search = Search(self._situation, self.draft, self._content, set())
        yield from search.steps()
        self.plan = search.plan
        # A workload that moved again in a later round had moved before the room that it wanted was free. Let it wait.
        late = {uid for uid, rounds in search.rounds_moved.items() if len(rounds) > 1}
        if late and len(self.plan.moves) <= _SECOND_TRY_UP_TO:
            yield from self.draft.undo()
            second = Search(self._situation, self.draft, self._content, late)
            yield from second.steps()
            if len(second.plan.moves) < len(self.plan.moves) and _gains(second.plan) == _gains(self.plan):
                self.plan = second.plan
            else:
                yield from self.draft.undo()
                self.draft.land(self._situation.ledger.flights.values())
                for move in self.plan.moves:
                    self.draft.put(move.replacement)


def make_plan(situation: Situation) -> Plan:
    """In one go, leaving the cluster as it was."""
    planner = Planner(situation)
    finish(planner.steps())
    finish(planner.draft.undo())
    return planner.plan


def finish(steps: Iterator[None]) -> None:
    for _ in steps:
        pass


def _gains(plan: Plan) -> tuple[set[str], Counter[object]]:
    """The nodes that a plan empties, and for each workload the cost that it saves and the graver things it mends."""
    gains: Counter[object] = Counter()
    for move in plan.moves:
        gains[move.pod.shape.owner] += move.saving
        gains[move.pod.shape.owner, move.motive] += move.motive not in (Motive.POOL, Motive.SPREAD)
    return plan.emptying, gains
