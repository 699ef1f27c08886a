"""Makes a plan, and takes the detours out of it where it can."""

from collections import Counter

from extender.planning.inputs import PlanInput
from extender.planning.search import Search
from extender.planning.simulation import Simulation
from extender.planning.strategies import STRATEGIES
from extender.planning.verdicts import GAINS, Plan, Steps, finish

_SECOND_TRY_UP_TO = 100  # Moves. A longer plan will have been made again many times before its end is reached.


class Planner:
    """Plans in small steps, so that a server can answer the scheduler in between. For `content`, see `Search`."""

    def __init__(self, inputs: PlanInput, content: dict[str, str] | None = None) -> None:
        self.plan = Plan()  # It grows as the steps are taken.
        self._inputs, self._content = inputs, {} if content is None else content

    def steps(self) -> Steps:
        """The cluster is as it was once the steps have ended, also by an exception or by being closed."""
        with Simulation(self._inputs.cluster) as simulation:
            first = Search(self._inputs, simulation, self._content, set())
            self.plan = first.plan
            yield from first.steps(STRATEGIES)
            yield from simulation.undo()
            # A workload that moved again in a later round moved before the room that it wanted was free. Let it wait.
            late = {uid for uid, rounds in first.rounds_moved.items() if len(rounds) > 1}
            if late and len(self.plan.moves) <= _SECOND_TRY_UP_TO:
                second = Search(self._inputs, simulation, self._content, late)
                yield from second.steps(STRATEGIES)
                yield from simulation.undo()
                if len(second.plan.moves) < len(self.plan.moves) and _gains(second.plan) == _gains(self.plan):
                    self.plan = second.plan


def make_plan(inputs: PlanInput) -> Plan:
    """In one go."""
    planner = Planner(inputs)
    finish(planner.steps())
    return planner.plan


def _gains(plan: Plan) -> tuple[set[str], Counter[object]]:
    """The nodes that a plan empties, and for each workload the cost that it saves and the graver things it mends."""
    gains: Counter[object] = Counter()
    for move in plan.moves:
        gains[move.pod.shape.owner] += move.saving
        gains[move.pod.shape.owner, move.motive] += move.motive not in GAINS
    return plan.emptying.union(plan.emptied), gains
