"""Why one pod is where it is, and why it will or will not move."""

from typing import NamedTuple

from extender.model.pods import Pod
from extender.planning.adoption import is_adopted, once_adopted
from extender.planning.evaluator import MoveEvaluator
from extender.planning.inputs import PlanInput
from extender.planning.kept_nodes import kept_nodes
from extender.planning.planner import make_plan
from extender.planning.protections import protection
from extender.planning.savings import bill, savings_since
from extender.planning.simulation import carried_out
from extender.planning.verdicts import Block, Move, Plan, Stay
from extender.policy.fit import Fit
from extender.policy.ranking import Ranking, Terms
from extender.policy.scope import left_alone
from extender.state.nodes import NodeInfo


class Explanation(NamedTuple):
    """The nodes in one pod's order, and the plan's verdict on it."""

    ranked: list[tuple[NodeInfo, Terms]]  # The nodes that it fits on, and its own, best first.
    ruled_out: dict[str, str]
    move: Move | None
    reason: str
    to_new_node: bool = False  # The move's target is a node that the autoscaler has yet to add.
    onward: tuple[Move, ...] = ()  # The plan's later moves of its replacement.
    node_goes: bool = False  # The plan leaves its node empty,
    node_kept_by: Stay | None = None  # or this keeps it, if it is an on-demand node.


def explain(inputs: PlanInput, pod: Pod) -> Explanation:
    cluster, evaluator = inputs.cluster, MoveEvaluator(inputs)
    model, _ = evaluator.model(pod) if pod.node else (pod, None)
    ranking, fit = Ranking(cluster, inputs.settings.policy, model), Fit(evaluator.full_groups, model)
    ruled_out = {name: why for name, info in sorted(cluster.node_infos.items()) if (why := fit.refusal(info))}
    infos = [info for name, info in cluster.node_infos.items() if name not in ruled_out or name == pod.node]
    ranked = [(info, ranking.terms(info)) for info in sorted(infos, key=ranking.standing)]
    if not pod.node:
        outlook = f"it would go to {ranked[0][0].node.name}" if ranked else "it fits on no node"
        aside = left_alone(pod.shape, inputs.settings.exclude_namespaces)
        return Explanation(ranked, ruled_out, None, f"it is Pending, and {aside or outlook}")

    if reason := _out_of_the_question(inputs, pod):
        return Explanation(ranked, ruled_out, None, reason)
    protected = protection(pod, evaluator.model(pod)[1], inputs)
    reason = protected[1] if protected else _no_grounds(ranking, ranked, pod)
    # Other moves can open or close the way, so the answer is the whole plan's.
    plan = make_plan(inputs)
    goes, kept_by = _fate_of_node(inputs, plan, pod.node)
    found = Explanation(ranked, ruled_out, None, reason, node_goes=goes, node_kept_by=kept_by)
    if moves := [move for move in plan.moves if move.pod.uid == pod.uid]:
        move, new = moves[0], any(node.name == moves[0].target for node in plan.added)
        return found._replace(move=move, reason=move.reason, to_new_node=new, onward=tuple(moves[1:]))
    if stay := next((stay for stay in plan.stays if stay.pod.uid == pod.uid), None):
        overtaken = plan.moves and stay.block is Block.NO_FIT and ranked[0][0].node.name != pod.node
        return found._replace(reason="after the plan's other moves, " * bool(overtaken) + stay.reason)
    if kept_by and kept_by.pod.uid == pod.uid and cluster.node_infos[pod.node].group.emptying:
        return found._replace(reason=kept_by.reason)
    return found


def move_once_adopted(inputs: PlanInput, pod: Pod) -> Move | None:
    """For a pod that is not ours yet."""
    adopted = once_adopted(inputs)
    if adopted is None or not pod.node or is_adopted(inputs, pod) or not is_adopted(adopted, pod):
        return None
    return next((move for move in make_plan(adopted).moves if move.pod.uid == pod.uid), None)


def _fate_of_node(inputs: PlanInput, plan: Plan, name: str) -> tuple[bool, Stay | None]:
    before = bill(inputs.cluster, inputs.settings)
    with carried_out(inputs, plan):
        after = savings_since(before, inputs, plan).after
        kept = kept_nodes(inputs, plan, [after.nodes[name]] if name in after.nodes else [])
    return name in before.nodes and name not in after.nodes, kept[0].stay if kept else None


def _out_of_the_question(inputs: PlanInput, pod: Pod) -> str | None:
    if pod.terminating:
        return "it is terminating"
    if pod.shape.rules.surge_record:
        return "a surge move has released it, and it leaves once its replacement has proven itself"
    return None if pod.node in inputs.cluster.node_infos else f"we cannot see its node, {pod.node}"


def _no_grounds(ranking: Ranking, ranked: list[tuple[NodeInfo, Terms]], pod: Pod) -> str:
    """For a pod that is in no plan: what to make of the node at the top of the table."""
    best, there = ranked[0]
    home, own = next(entry for entry in ranked if entry[0].node.name == pod.node)
    if best is home:
        return "no node is better for it than its own"
    above = f"{best.node.name} ranks above its own node"
    if best.group.health:
        return f"{above}, but is {best.health} itself"
    if best.group.emptying:
        return f"{above}, but is being emptied"
    if ranking.grounds(best) < ranking.grounds(home):
        return f"{above} now, but the plan's other moves leave it nothing to gain"
    if home.group.emptying and not home.group.health:
        return f"{above} because {pod.node} is being emptied, but its pods move only if all of them can"
    if home.group.health:
        term = f"because {pod.node} is {home.health}"
    elif there.taint_preferences > own.taint_preferences:
        term = "by a PreferNoSchedule taint"
    elif there.pod_preferences > own.pod_preferences:
        term = "by the pod's preferences about other workloads"
    elif own.full and not there.full:
        term = f"because {pod.node} is full once pods without requests count"
    elif best.group.packs and there.load != own.load:
        return f"{above} only by being fuller, and pods are packed only where that lets a whole node go"
    else:
        term = "by load" if there.load != own.load else "by a tie-break"
    return f"{above} only {term}, which is never a reason to evict a pod"
