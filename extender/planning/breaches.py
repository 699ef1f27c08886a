"""The hard rules of a pod that held when it was scheduled, and that its node may break now."""

from extender.model.pods import Pod
from extender.planning.inputs import PlanInput
from extender.policy.inter_pod import broken, rules_while_running
from extender.policy.siblings import Siblings
from extender.state.nodes import NodeInfo


def breach(inputs: PlanInput, pod: Pod, info: NodeInfo) -> str | None:
    """The first such rule, in words."""
    shape = pod.shape
    if not shape.spec.node_affinity.matches(info.node):
        return f"{pod.node} no longer matches its node selector or required node affinity"
    if shape.rules.cap and Siblings(inputs.cluster, pod).at_cap(pod.node):
        return f"{pod.node} is over its cap of {shape.rules.cap} (evenkeel/max-per-node)"
    if shape.rules.spot == "never" and info.group.spot:
        return f"{pod.node} is a spot node (evenkeel/spot: never)"
    if shape.spec.has_inter_pod_rules and (
        why := broken(rules_while_running(inputs.cluster, inputs.catalog, pod), info.node)
    ):
        return f"{pod.node} {why}"
    return None
