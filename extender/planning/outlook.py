"""What a plan does to the bill, and what keeps each on-demand node that it leaves."""

from collections.abc import Generator
from typing import NamedTuple

from extender.planning.inputs import PlanInput
from extender.planning.kept_nodes import KeptNode, kept_nodes
from extender.planning.savings import Savings, bill, savings_since
from extender.planning.simulation import Simulation
from extender.planning.verdicts import Plan


class Outlook(NamedTuple):
    """The cluster's nodes once a plan has been carried out."""

    savings: Savings
    kept: dict[str, KeptNode]  # By name.

    def goes(self, name: str) -> bool:
        return name in self.savings.before.nodes and name not in self.savings.after.nodes


def outlook(inputs: PlanInput, plan: Plan) -> Generator[None, None, Outlook]:
    """In steps. The cluster is as it was once they have ended."""
    before = yield from bill(inputs.cluster, inputs.settings)
    with Simulation(inputs.cluster) as simulation:
        yield from simulation.carry_out_all(inputs, plan)
        savings = yield from savings_since(before, inputs, plan)
        kept = yield from kept_nodes(inputs, plan, savings.after.nodes.values())
        yield from simulation.undo()
    return Outlook(savings, kept)


def savings_of(inputs: PlanInput, plan: Plan) -> Generator[None, None, Savings]:
    """The outlook's savings alone, without the work of judging every node that stays."""
    before = yield from bill(inputs.cluster, inputs.settings)
    with Simulation(inputs.cluster) as simulation:
        yield from simulation.carry_out_all(inputs, plan)
        savings = yield from savings_since(before, inputs, plan)
        yield from simulation.undo()
    return savings
