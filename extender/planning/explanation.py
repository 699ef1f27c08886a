"""Why one pod is where it is, and why it will or will not move."""

from typing import NamedTuple

from extender.model.pods import Pod
from extender.planning.checks import PlanInput
from extender.planning.evaluator import MoveEvaluator
from extender.planning.planner import make_plan
from extender.planning.protections import protection
from extender.planning.verdicts import Move
from extender.policy.fit import Fit
from extender.policy.ranking import Ranking, Terms
from extender.policy.scope import left_alone
from extender.state.nodes import NodeInfo


class Explanation(NamedTuple):
    ranked: list[tuple[NodeInfo, Terms]]  # The nodes that it fits on, and its own, best first.
    ruled_out: dict[str, str]
    move: Move | None
    reason: str


def explain(inputs: PlanInput, pod: Pod) -> Explanation:
    cluster, evaluator = inputs.cluster, MoveEvaluator(inputs)
    model, _ = evaluator.model(pod) if pod.node else (pod, None)
    ranking, fit = Ranking(cluster, inputs.settings.policy, model), Fit(evaluator.full_groups, model)
    ruled_out = {name: why for name, info in sorted(cluster.node_infos.items()) if (why := fit.refusal(info))}
    node_infos = [info for name, info in cluster.node_infos.items() if name not in ruled_out or name == pod.node]
    ranked = [(info, ranking.terms(info)) for info in sorted(node_infos, key=ranking.standing)]
    if not pod.node:
        outlook = f"it would go to {ranked[0][0].node.name}" if ranked else "it fits on no node"
        aside = left_alone(pod.shape, inputs.settings.exclude_namespaces)
        return Explanation(ranked, ruled_out, None, f"it is Pending, and {aside or outlook}")

    # Other moves can open or close the way, so the answer is the whole plan's.
    plan = make_plan(inputs)
    if move := next((move for move in plan.moves if move.pod.uid == pod.uid), None):
        return Explanation(ranked, ruled_out, move, move.reason)
    reason = next((stay.reason for stay in plan.stays if stay.pod.uid == pod.uid), None)
    return Explanation(ranked, ruled_out, None, reason or _no_reason_to_move(inputs, evaluator, pod))


def _no_reason_to_move(inputs: PlanInput, evaluator: MoveEvaluator, pod: Pod) -> str:
    if pod.terminating:
        return "it is terminating"
    if pod.shape.rules.surge_record:
        return "a surge move has released it, and it leaves once its replacement is Ready"
    if pod.node not in inputs.cluster.node_infos:
        return f"we cannot see its node, {pod.node}"
    if protected := protection(pod, inputs.settings, inputs.now):
        return protected[1]
    if evaluator.verdict(pod):
        return "once the other pods in the plan have moved, no node is better for it than its own"
    return "no node is better for it than its own, by health, safety, node affinity or cost"
