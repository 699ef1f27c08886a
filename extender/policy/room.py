"""Whether a node has room for some requests."""

from collections import Counter
from collections.abc import Sequence

from extender.model.pods import UNREADABLE_CPU, Pod
from extender.model.resources import Resources
from extender.state.nodes import NodeInfo


def shortage(
    info: NodeInfo, requests: Resources, *, without: Sequence[Pod] = (), beside: Sequence[Pod] = ()
) -> str | None:
    """What the node would lack, were the pods `without` gone from it and the pods `beside` on it."""
    allocatable = info.node.allocatable
    cpu, memory = allocatable.cpu - info.cpu, allocatable.memory - info.memory
    for sign, pods in ((1, without), (-1, beside)):
        for pod in pods:
            cpu += sign * pod.shape.spec.requests.cpu
            memory += sign * pod.shape.spec.requests.memory
    if -cpu > UNREADABLE_CPU // 2:
        return "holds a pod that we cannot read, so its free room is unknown"
    if requests.cpu and requests.cpu > cpu:
        return f"has no room: {max(cpu, 0) / 1000:g} CPU is free and the pod needs {requests.cpu / 1000:g}"
    if requests.memory and requests.memory > memory:
        return f"has no room: {max(memory, 0) >> 20}Mi of memory is free and the pod needs {requests.memory >> 20}Mi"
    if len(info.pods) - len(without) + len(beside) >= info.node.max_pods:
        return f"has no room: it takes {info.node.max_pods} pods at most"
    if requests.other:
        free = Counter(dict(allocatable.other))
        for sign, pods in ((-1, info.pods), (1, without), (-1, beside)):
            for pod in pods:
                for name, amount in pod.shape.spec.requests.other:
                    free[name] += sign * amount
        for name, amount in requests.other:
            if amount > free[name]:
                return f"has no room: {max(free[name], 0)} of {name} is free and the pod needs {amount}"
    return None
