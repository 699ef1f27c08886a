"""Controllers, and the objects that select their pods: disruption budgets and Services."""

import hashlib
from typing import NamedTuple

import orjson

from extender.model import selectors
from extender.model.annotations import Rules, parse_rules
from extender.model.fields import (
    EMPTY,
    Json,
    Owner,
    controller_of,
    identity,
    integer,
    namespace_of,
    parser,
    shared,
    text,
    text_map,
)
from extender.model.resize import Sizes, parse_sizes
from extender.model.selectors import Selector
from extender.model.spec import Spec, parse_spec


class Template(NamedTuple):
    """What a controller makes its pods from."""

    spec: Spec
    rules: Rules
    node_name: str
    digest: str
    sizes: Sizes
    volumes: frozenset[str]  # Their names. Admission has added any other that a pod has.


class Controller(NamedTuple):
    """A Deployment, ReplicaSet, StatefulSet or ReplicationController."""

    kind: str
    uid: str
    namespace: str
    name: str
    owner: Owner | None
    generation: int
    replicas: int
    selector: Selector
    template: Template | None  # Left out where no replacement can come from it.
    deleting: bool
    rolling: bool
    recreates: bool
    min_ready: int
    deadline: int  # `progressDeadlineSeconds`, or 0.


class Budget(NamedTuple):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector
    allowed: int
    surplus: int  # Healthy pods beyond those that it wants. Negative if some are missing.
    forbids_moves: bool  # `maxUnavailable: 0` or `minAvailable: 100%`.


class Service(NamedTuple):
    namespace: str
    name: str
    selector: Selector


@parser
def parse_controller(kind: str, raw: Json) -> Controller:
    meta, spec = raw["metadata"], raw["spec"]
    namespace, replicas = namespace_of(meta), integer(spec.get("replicas"), 1)
    read_selector = selectors.from_labels if kind == "ReplicationController" else selectors.from_api
    has_pods = kind != "Deployment" and replicas > 0 and bool(spec.get("template"))
    return Controller(
        kind=kind,
        uid=text(identity(meta)),
        namespace=namespace,
        name=text(meta["name"]),
        owner=controller_of(meta),
        generation=integer(meta.get("generation")),
        replicas=replicas,
        selector=selectors.NOTHING if kind == "Deployment" else read_selector(spec.get("selector")),
        template=_template(spec["template"], namespace) if has_pods else None,
        deleting=bool(meta.get("deletionTimestamp")),
        rolling="status" in raw and _rolling(kind, meta, replicas, raw["status"] or EMPTY),
        recreates=(spec.get("strategy") or EMPTY).get("type") == "Recreate",
        min_ready=integer(spec.get("minReadySeconds")),
        deadline=integer(spec.get("progressDeadlineSeconds")),
    )


def _rolling(kind: str, meta: Json, replicas: int, status: Json) -> bool:
    if integer(status.get("observedGeneration")) < integer(meta.get("generation")):
        return True
    updated = integer(status.get("updatedReplicas"))
    if kind == "Deployment":
        return updated < replicas or integer(status.get("replicas")) > updated
    # Under `OnDelete` the two revisions go on differing after the last pod has been updated.
    return (
        kind == "StatefulSet" and status.get("updateRevision") != status.get("currentRevision") and updated < replicas
    )


def _template(raw: Json, namespace: str) -> Template:
    meta, spec = raw.get("metadata") or EMPTY, raw.get("spec") or EMPTY
    return Template(
        spec=parse_spec(spec, EMPTY, namespace, text_map(meta.get("labels"))),
        rules=parse_rules(meta.get("annotations") or EMPTY),
        node_name=text(spec.get("nodeName")),
        digest=hashlib.sha256(orjson.dumps(raw, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12],
        sizes=parse_sizes(spec),
        volumes=shared(frozenset(text(volume["name"]) for volume in spec.get("volumes") or ())),
    )


@parser
def parse_budget(raw: Json) -> Budget:
    meta, spec, status = raw["metadata"], raw.get("spec") or EMPTY, raw.get("status") or EMPTY
    current = bool(status) and integer(status.get("observedGeneration")) >= integer(meta.get("generation"))
    return Budget(
        namespace=namespace_of(meta),
        name=text(meta["name"]),
        selector=selectors.from_api(spec.get("selector")),
        allowed=integer(status.get("disruptionsAllowed")) if current else 0,
        surplus=integer(status.get("currentHealthy")) - integer(status.get("desiredHealthy")) if current else -1,
        forbids_moves=spec.get("maxUnavailable") in (0, "0%") or spec.get("minAvailable") == "100%",
    )


@parser
def parse_service(raw: Json) -> Service | None:
    """None for a Service that selects no pods."""
    meta, selector = raw["metadata"], (raw.get("spec") or EMPTY).get("selector")
    return Service(namespace_of(meta), text(meta["name"]), selectors.from_labels(selector)) if selector else None
