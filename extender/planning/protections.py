"""Pods that are never moved, or only when they ask. Eviction is deletion, so a pod in doubt stays."""

from collections.abc import Callable

from extender.model.pods import Pod, Shape
from extender.model.spec import SYSTEM_CRITICAL
from extender.planning.verdicts import Block, Refusal
from extender.policy.scope import left_alone
from extender.settings import Settings

_RECREATING = ("ReplicaSet", "ReplicationController", "StatefulSet")


def _out_of_scope(shape: Shape, settings: Settings) -> str | None:
    if settings.rebalance_namespaces and shape.namespace not in settings.rebalance_namespaces:
        return f"its namespace {shape.namespace} is not in EVENKEEL_REBALANCE_NAMESPACES"
    return left_alone(shape, settings.exclude_namespaces)


def _node_bound(shape: Shape, settings: Settings) -> str | None:
    if shape.rules.mirror:
        return "it is a mirror of a static pod, which its kubelet owns"
    return "a DaemonSet would recreate it on the same node" if shape.owner and shape.owner.kind == "DaemonSet" else None


def _other_scheduler(shape: Shape, settings: Settings) -> str | None:
    if shape.spec.scheduler in settings.scheduler_names:
        return None
    return f"its scheduler, {shape.spec.scheduler}, is not in EVENKEEL_SCHEDULER_NAMES"


def _not_recreated(shape: Shape, settings: Settings) -> str | None:
    if shape.owner is None:
        return "it is a bare pod: it has no controller that would recreate it"
    if shape.owner.kind == "Job":
        return "it belongs to a Job, which would lose its progress"
    return None if shape.owner.kind in _RECREATING else f"we cannot tell that its {shape.owner.kind} would recreate it"


def _marked(shape: Shape, settings: Settings) -> str | None:
    if shape.spec.priority >= SYSTEM_CRITICAL:
        return "it is system-critical"
    return 'it is annotated evenkeel/rebalance: "off"' if "off" in shape.rules.rebalance else None


def _holds_state(shape: Shape, settings: Settings) -> str | None:
    if "on" in shape.rules.rebalance:
        return None
    opt_in = 'annotate it evenkeel/rebalance: "on" to let it move'
    if shape.owner and shape.owner.kind == "StatefulSet":
        return f'it belongs to a StatefulSet; {opt_in}, and evenkeel/spot: "avoid" too if it must keep off spot'
    if shape.storage.host_paths:
        return f"it has local storage (hostPath {shape.storage.host_paths[0]}); {opt_in}"
    if shape.storage.empty_dirs and not settings.move_empty_dir:
        return (
            f"it has local storage (emptyDir {shape.storage.empty_dirs[0]}); {opt_in}, or set EVENKEEL_MOVE_EMPTY_DIR"
        )
    return None


_RULES: tuple[tuple[Block, Callable[[Shape, Settings], str | None]], ...] = (
    (Block.NOT_OURS, _node_bound),
    (Block.NOT_OURS, _out_of_scope),
    (Block.NOT_OURS, _other_scheduler),
    (Block.PROTECTED, _marked),
    (Block.NOT_RECREATED, _not_recreated),
    (Block.OPT_IN, _holds_state),
)


def protection(pod: Pod, settings: Settings, now: float) -> Refusal | None:
    shape = pod.shape
    if shape.unreadable:
        return Block.FIT_UNKNOWN, "we cannot read it"
    found = next(((block, reason) for block, rule in _RULES if (reason := rule(shape, settings))), None)
    # A timed pin runs from the pod's start, which is no later than its becoming Ready.
    pinned = shape.rules.pinned_by and now - (pod.ready_since or pod.created) < shape.rules.pinned_for
    if pinned and not (found and found[0] is Block.NOT_OURS):
        return Block.PROTECTED, f"it is marked do-not-disrupt by the annotation {shape.rules.pinned_by}"
    return found
