"""Pods. What a workload's pods have in common is parsed once and kept once, as their `Shape`."""

import hashlib
import weakref
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from extender.model import annotations as marks
from extender.model.annotations import DeletionCost, Rules
from extender.model.fields import (
    EMPTY,
    Json,
    Owner,
    controller_of,
    identity,
    integer,
    namespace_of,
    parser,
    text,
    text_map,
    timestamp,
)
from extender.model.resize import Resize, parse_resize, was_resized
from extender.model.resources import Resources, resize_is_infeasible
from extender.model.setbacks import Setback, parse_setback
from extender.model.spec import SYSTEM_CRITICAL, Spec, parse_spec
from extender.model.storage import PORTABLE_VOLUMES, Storage, empty_dir_mounts, parse_storage

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"  # The field selector for the pods that hold room.
NOT_SUCCEEDED = "status.phase!=Succeeded"  # Those and the failed ones, which tell of their node's health.
TEMPLATE_HASH = "pod-template-hash"  # The label that ties a pod to one of its Deployment's ReplicaSets.
REVISION_HASH = "controller-revision-hash"  # Tells revisions apart under a controller that owns all of them.
ROLE = "evenkeel/role"  # The label on our own placeholder and keeper pods.
PLACEHOLDER, KEEPER = "placeholder", "keeper"
_CONTAINER_FIELDS = ("name", "resources", "ports", "restartPolicy", "restartPolicyRules")
_SPEC_FIELDS = (
    "tolerations",
    "nodeSelector",
    "topologySpreadConstraints",
    "priority",
    "priorityClassName",
    "schedulerName",
    "schedulingGates",
    "resourceClaims",
    "resources",
    "overhead",
    "hostNetwork",
    "hostUsers",
    "schedulingGroup",
    "workloadRef",
    "evictionResponders",
)
_NOT_RESIZED = Resize()


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Shape:
    """What a workload's pods have in common. Equal pods share one object, so shapes are compared by identity."""

    namespace: str
    labels: dict[str, str]
    owner: Owner | None
    spec: Spec
    rules: Rules
    storage: Storage
    resize: Resize = _NOT_RESIZED
    unreadable: bool = False
    # Where `rules` include its Namespace's defaults: the shape without them, and those defaults.
    declared: "Shape | None" = None
    defaults: Rules | None = None

    @property
    def own_rules(self) -> Rules:
        return (self.declared or self).rules

    def is_owned_by(self, kind: str) -> bool:
        """A controller of that name in any API group will do."""
        return self.owner is not None and self.owner.kind.partition(".")[0] == kind

    @property
    def is_placeholder(self) -> bool:
        """It is one of our own pods, which ask the autoscaler for a node or keep one."""
        return self.owner is None and self.labels.get(ROLE) in (PLACEHOLDER, KEEPER)

    @property
    def undisturbable(self) -> bool:
        """It is system-critical or marked do-not-disrupt, so the cheap pools do not draw it."""
        return self.spec.priority >= SYSTEM_CRITICAL or bool(self.rules.pinned_by)

    @property
    def avoids_spot(self) -> bool:
        """A stateful pod does, unless it has chosen otherwise. A Namespace's floor is no such choice."""
        rules = self.rules
        if rules.spot:
            return rules.spot != "prefer"
        stateful = bool(self.storage.claims) or self.is_owned_by("StatefulSet")
        return stateful and "on" not in rules.rebalance and self.own_rules.floor is None


class Pod(NamedTuple):
    """What sets a pod apart from the others of its shape."""

    uid: str
    name: str
    node: str  # Empty until it is bound.
    shape: Shape
    terminating: bool = False
    created: float = 0.0
    ready_since: float | None = None
    nominated: str = ""
    refused_before: bool = False  # The scheduler has tried this pod and failed.
    deletion_cost: DeletionCost | None = None
    restarts: int = 0
    setback: Setback | None = None

    @property
    def runs_well(self) -> bool:
        return self.ready_since is not None and not self.restarts

    @property
    def never_started(self) -> bool:
        return self.setback is not None and not self.setback.started

    def on(self, node: str) -> "Pod":
        """The same pod on that node. This is several times as quick as `_replace`."""
        return tuple.__new__(Pod, (self.uid, self.name, node, *self[3:]))

    @property
    def key(self) -> str:
        return f"{self.shape.namespace}/{self.name}"


_shapes: weakref.WeakValueDictionary[bytes, Shape] = weakref.WeakValueDictionary()


@parser
def parse_pod(raw: Json) -> Pod | None:
    """None for a pod that has finished, which holds no room and is nobody's replica."""
    return None if (raw.get("status") or EMPTY).get("phase") in ("Succeeded", "Failed") else _pod(raw)


@parser
def parse_rejected_pod(raw: Json) -> Pod | None:
    """For a pod that has finished. None unless its node's kubelet refused to run it."""
    status = raw["status"]
    pod = _pod(raw) if status["phase"] == "Failed" and (status.get("reason") or status.get("message")) else None
    return pod if pod and pod.setback else None


def _pod(raw: Json) -> Pod:
    meta, spec, status = raw["metadata"], raw.get("spec") or EMPTY, raw.get("status") or EMPTY
    name = meta["name"]
    if not isinstance(name, str):
        raise ValueError("metadata.name is not a string")
    node = text(spec.get("nodeName"))
    created = timestamp(meta.get("creationTimestamp"))
    ready_since, refused = None, False
    for condition in status.get("conditions") or ():
        kind = condition["type"]
        if kind == "Ready":
            if condition["status"] == "True":
                ready_since = timestamp(condition.get("lastTransitionTime")) or created
        elif not node and kind == "PodScheduled":
            refused = condition["status"] == "False" and condition.get("reason") != "SchedulingGated"
    annotations, restarts = meta.get("annotations") or EMPTY, 0
    for container in status.get("containerStatuses") or ():
        restarts += container.get("restartCount") or 0
    return Pod(
        identity(meta),
        name,
        node,
        _shape(meta, annotations, spec, status),
        bool(meta.get("deletionTimestamp")),
        created,
        ready_since,
        "" if node else text(status.get("nominatedNodeName")),
        refused,
        marks.parse_deletion_cost(annotations),
        integer(restarts),
        parse_setback(spec, status, created) if node and ready_since is None else None,
    )


@parser
def unreadable_pod(raw: Json) -> Pod:
    """Stands in for a pod that `parse_pod` refused. It fills its node, which must never look emptier than it is."""
    meta = raw["metadata"]
    try:
        owner = controller_of(meta)
    except (ValueError, TypeError, AttributeError):
        owner = None
    huge = Resources(2**40, 2**60)
    shape = Shape(namespace_of(meta), {}, owner, Spec(huge, huge), Rules(), Storage(), unreadable=True)
    return Pod(identity(meta), str(meta.get("name")), text(raw["spec"].get("nodeName")), shape)


def _shape(meta: Json, annotations: Json, spec: Json, status: Json) -> Shape:
    owners = meta.get("ownerReferences")
    affinity = spec.get("affinity")
    if affinity and owners and owners[0].get("kind") == "DaemonSet" and spec.get("nodeName"):
        # Each names its own node there, which would give every one of them a shape of its own. They never move.
        affinity = {**affinity, "nodeAffinity": None}
        spec = {**spec, "affinity": affinity}
    volumes = [volume for volume in spec.get("volumes") or () if not PORTABLE_VOLUMES.issuperset(volume)]
    mounts = empty_dir_mounts(volumes, spec) if volumes else []
    resized = was_resized(meta, status)
    # Everything that the parsers below read, and nothing that differs between a workload's pods.
    essence = (
        meta.get("namespace"),
        meta.get("labels"),
        owners,
        annotations and marks.relevant(annotations),
        affinity,
        volumes,
        mounts,
        list(map(spec.get, _SPEC_FIELDS)),
        [list(map(c.get, _CONTAINER_FIELDS)) for c in spec.get("containers") or ()],
        [list(map(c.get, _CONTAINER_FIELDS)) for c in spec.get("initContainers") or ()],
        [(s.get("resources"), s.get("allocatedResources")) for s in status.get("containerStatuses") or ()],
        [(s.get("resources"), s.get("allocatedResources")) for s in status.get("initContainerStatuses") or ()],
        status.get("resources"),
        resized and resize_is_infeasible(status),
        resized,
    )
    digest = hashlib.sha256(orjson.dumps(essence)).digest()
    shape = _shapes.get(digest)
    if shape is None:
        namespace, labels, owner = namespace_of(meta), text_map(meta.get("labels")), controller_of(meta)
        if owner and owner.kind == "Node":  # The static pods of one node have nothing else in common.
            owner = None
        shape = _shapes[digest] = Shape(
            namespace=namespace,
            labels=labels,
            owner=owner,
            spec=parse_spec(spec, status, namespace, labels),
            rules=marks.parse_rules(annotations, controlled=owner is not None),
            storage=parse_storage(volumes, mounts, annotations),
            resize=parse_resize(resized, spec),
        )
    return shape
