"""Why one pod is where it is, and why it will or will not move."""

from typing import NamedTuple

from extender.model.pods import Pod
from extender.planning import staying
from extender.planning.adoption import is_adopted, once_adopted
from extender.planning.evaluator import MoveEvaluator
from extender.planning.inputs import PlanInput
from extender.planning.node_order import NodeOrder, order_nodes
from extender.planning.outlook import outlook
from extender.planning.planner import make_plan
from extender.planning.verdicts import Move, Stay, finish


class Explanation(NamedTuple):
    """The nodes in one pod's order, and the plan's verdict on it."""

    order: NodeOrder
    move: Move | None
    reason: str
    to_new_node: bool = False  # The move's target is a node that the autoscaler has yet to add.
    onward: tuple[Move, ...] = ()  # The plan's later moves of its replacement.
    node_goes: bool = False  # The plan leaves its node empty,
    node_kept_by: Stay | None = None  # or this keeps it, if it is an on-demand node.


def explain(inputs: PlanInput, pod: Pod) -> Explanation:
    evaluator = MoveEvaluator(inputs)
    order = finish(order_nodes(evaluator, pod))
    if reason := staying.not_judged(evaluator, pod):
        return Explanation(order, None, reason)
    # Other moves can open or close the way, so the answer is the whole plan's.
    plan = make_plan(inputs)
    after, evaluator = finish(outlook(inputs, plan)), MoveEvaluator(inputs)
    kept_by = after.kept[pod.node].stay if pod.node in after.kept else None
    found = Explanation(order, None, "", node_goes=after.goes(pod.node), node_kept_by=kept_by)
    if moves := [move for move in plan.moves if move.pod.uid == pod.uid]:
        move, new = moves[0], moves[0].target in after.savings.new
        return found._replace(move=move, reason=move.reason, to_new_node=new, onward=tuple(moves[1:]))
    if stay := next((stay for stay in plan.stays if stay.pod.uid == pod.uid), None):
        return found._replace(reason=staying.held_back(evaluator, pod, stay, plan))
    if kept_by and kept_by.pod.uid == pod.uid and inputs.cluster.node_infos[pod.node].group.emptying:
        return found._replace(reason=kept_by.reason)
    return found._replace(reason=staying.no_grounds(evaluator, pod))


def move_once_adopted(inputs: PlanInput, pod: Pod) -> Move | None:
    """For a pod that is not ours yet."""
    adopted = once_adopted(inputs)
    if adopted is None or not pod.node or is_adopted(inputs, pod) or not is_adopted(adopted, pod):
        return None
    return next((move for move in make_plan(adopted).moves if move.pod.uid == pod.uid), None)
