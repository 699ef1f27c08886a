"""Makes a plan, and takes the detours out of it where it can."""

from collections import Counter
from collections.abc import Iterator

from extender.planning.checks import PlanInput
from extender.planning.search import Plan, Search, Steps
from extender.planning.simulation import Simulation
from extender.planning.verdicts import Motive

__all__ = ["Plan", "Planner", "finish", "make_plan"]

_SECOND_TRY_UP_TO = 100  # Moves. A longer plan will have been made again many times before its end is reached.


class Planner:
    """For `content`, see `Search`."""

    def __init__(self, inputs: PlanInput, content: dict[str, str] | None = None) -> None:
        self.plan = Plan()
        self.simulation = Simulation(inputs.cluster)
        self._inputs, self._content = inputs, {} if content is None else content

    def steps(self) -> Steps:
        """Leaves the cluster as it would be afterwards; `draft.undo` puts it back."""
        search = Search(self._inputs, self.simulation, self._content, set())
        yield from search.steps()
        self.plan = search.plan
        # A workload that moved again in a later round had moved before the room that it wanted was free. Let it wait.
        late = {uid for uid, rounds in search.rounds_moved.items() if len(rounds) > 1}
        if late and len(self.plan.moves) <= _SECOND_TRY_UP_TO:
            yield from self.simulation.undo()
            second = Search(self._inputs, self.simulation, self._content, late)
            yield from second.steps()
            if len(second.plan.moves) < len(self.plan.moves) and _gains(second.plan) == _gains(self.plan):
                self.plan = second.plan
            else:
                yield from self.simulation.undo()
                self.simulation.land(self._inputs.ledger.flights.values())
                for move in self.plan.moves:
                    self.simulation.put(move.replacement)


def make_plan(inputs: PlanInput) -> Plan:
    """In one go, leaving the cluster as it was."""
    planner = Planner(inputs)
    finish(planner.steps())
    finish(planner.simulation.undo())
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
