"""A pod as the autoscaler sees it."""

from typing import NamedTuple

from extender.model.fields import EMPTY, Json
from extender.model.pods import Shape, parse_pod

PRIORITY_CUTOFF = -10
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_KNOWN_CONTROLLERS = ("Job", "ReplicaSet", "ReplicationController", "StatefulSet")


class PodRecord(NamedTuple):
    name: str
    shape: Shape
    node: str  # Empty until it is bound.
    created: float
    unschedulable: bool
    terminating: bool
    resident: bool  # A DaemonSet's or a static pod, which goes with its node.
    holds_node: bool


def read_pod(raw: Json) -> PodRecord | None:
    """None for a pod that has finished or is below the priority cutoff. Neither adds a node, fills one or keeps one."""
    pod = parse_pod(raw)
    if pod is None or pod.shape.spec.priority < PRIORITY_CUTOFF:
        return None
    # A nominated pod has its node, and only waits for the pods that it preempted to stop.
    conditions = () if pod.node or pod.nominated else raw.get("status", EMPTY).get("conditions", ())
    refused = any(each["type"] == "PodScheduled" and each.get("reason") == "Unschedulable" for each in conditions)
    resident = pod.shape.rules.mirror or pod.shape.is_owned_by("DaemonSet")
    safe_to_evict = raw["metadata"].get("annotations", EMPTY).get(SAFE_TO_EVICT)
    holds = not resident and not pod.terminating and _holds_node(pod.shape, safe_to_evict)
    return PodRecord(pod.name, pod.shape, pod.node, pod.created, refused, pod.terminating, resident, holds)


def _holds_node(shape: Shape, safe_to_evict: object) -> bool:
    if safe_to_evict in ("true", "false", "on-completion"):
        return safe_to_evict != "true"
    replaced = any(map(shape.is_owned_by, _KNOWN_CONTROLLERS))
    return not replaced or bool(shape.storage.empty_dirs or shape.storage.host_paths)
