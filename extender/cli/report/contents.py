"""Plans, and gathers every figure that is shown about the plan."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from time import monotonic
from typing import NamedTuple

from extender.cli.output import Progress
from extender.cli.snapshot import Snapshot
from extender.planning.inputs import PlanInput
from extender.planning.kept_nodes import KeptNode, kept_nodes
from extender.planning.planner import Planner
from extender.planning.prices import Price
from extender.planning.restarts import Restarts, restarts
from extender.planning.risk import Risk, risk
from extender.planning.savings import Savings, bill, saving, savings_since
from extender.planning.simulation import carried_out
from extender.planning.summary import Summary, summarise
from extender.planning.verdicts import Plan
from extender.planning.what_if import Changes, WhatIf, further_settings, what_if


class Option(NamedTuple):
    """Further settings. They have no outcome if there was no time to try them."""

    changes: Changes
    outcome: WhatIf | None
    saves_more: Price  # Than the plan does.


@dataclass(frozen=True)
class Report:
    """Pairs are before and after the plan."""

    seen: Snapshot
    plan: Plan
    savings: Savings
    kept: list[KeptNode]
    options: list[Option]
    risks: tuple[Risk, Risk]
    summaries: tuple[Summary, Summary]
    restarts: Restarts


def gather(seen: Snapshot, what_if_time: float) -> Report:
    inputs, progress, began = seen.inputs, Progress(), monotonic()
    planner = Planner(inputs)
    for _ in islice(planner.steps(), 0, None, 1000):
        progress(f"Planning: {len(planner.plan.moves):,} moves so far")
    plan, a_plan_takes = planner.plan, monotonic() - began
    bill_before, risk_before, summary_before = (
        bill(inputs.cluster, inputs.settings),
        risk(inputs),
        summarise(inputs.cluster),
    )
    with carried_out(inputs, plan) as cluster:
        savings = savings_since(bill_before, inputs, plan)
        risks, summaries = (risk_before, risk(inputs)), (summary_before, summarise(cluster))
        kept, landings = kept_nodes(inputs, plan, savings.after.nodes.values()), restarts(inputs, plan)

    deadline, options = monotonic() + what_if_time, []
    # The most telling goes first, which is all of them together.
    for changes in sorted(further_settings(inputs.settings), key=len, reverse=True):
        outcome = _until(deadline, inputs, changes, progress) if monotonic() + a_plan_takes < deadline else None
        options.append(Option(changes, outcome, saving(savings.after, outcome.savings.after) if outcome else Price()))
    options.sort(key=lambda option: len(option.changes))
    return Report(seen, plan, savings, kept, options, risks, summaries, landings)


def _until(deadline: float, inputs: PlanInput, changes: Changes, progress: Progress) -> WhatIf | None:
    message = f"Planning again with {', '.join(changes)}"
    with closing(what_if(inputs, changes)) as steps:
        try:
            while monotonic() < deadline:
                progress(message)
                next(steps)
        except StopIteration as end:
            outcome: WhatIf = end.value
            return outcome
    return None
