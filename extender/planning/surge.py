"""Starting the replacement first.

Taking `pod-template-hash` off a Deployment's pod releases it from its ReplicaSet, which then creates another, while
Services and budgets still select it. The same write gives the pod a non-controller reference to the Deployment, so
that it is never ownerless, and records all that is needed to put it back.
"""

from typing import NamedTuple

import orjson

from extender.model import kinds
from extender.model.annotations import SURGE
from extender.model.fields import EMPTY, Json, parser
from extender.model.pods import TEMPLATE_HASH, Shape
from extender.planning.workload import Workload
from extender.state.catalog import Catalog

FORMAT = 1
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"


class Record(NamedTuple):
    hash: str
    owner_references: list[Json]
    sync_options: str | None

    @property
    def owner_uid(self) -> str:
        return next((str(ref.get("uid")) for ref in self.owner_references if ref.get("controller")), "")


def obstacle(shape: Shape, workload: Workload, catalog: Catalog, single_writer: str | None) -> str | None:
    if workload.owner.kind == "StatefulSet":
        return "two copies of a StatefulSet's pod must not run at once"
    unseen = not {kinds.DEPLOYMENT, kinds.REPLICA_SET} <= catalog.known and workload.owner.kind == "ReplicaSet"
    if TEMPLATE_HASH not in shape.labels or not (unseen or (workload.parent and workload.parent.kind == "Deployment")):
        return "only a Deployment's pods can"
    if workload.parent and workload.parent.recreates:
        return "its Deployment's strategy is Recreate, so two copies must not run at once"
    if single_writer:
        return f"its claim {single_writer} is a single-writer volume (ReadWriteOnce)"
    for service in catalog.services.matching(shape.namespace, shape.labels):
        if service.selector.names(TEMPLATE_HASH):
            return f"the Service {service.name} selects on {TEMPLATE_HASH} and would lose the pod"
    for budget in catalog.budgets.matching(shape.namespace, shape.labels):
        if budget.selector.names(TEMPLATE_HASH):
            return f"the PodDisruptionBudget {budget.name} selects on {TEMPLATE_HASH} and would lose the pod"
    released = {key: value for key, value in shape.labels.items() if key != TEMPLATE_HASH}
    for adopter in catalog.adopters.matching(shape.namespace, released):
        return f"the {adopter.kind} {adopter.name} would adopt the released pod"
    return None


def release(pod: Json, workload: Workload, target: str) -> Json:
    """The merge patch that starts the move."""
    meta, deployment = pod["metadata"], workload.top
    options = (meta.get("annotations") or EMPTY).get(_SYNC_OPTIONS)
    record = {
        "format": FORMAT,
        "hash": meta["labels"][TEMPLATE_HASH],
        "ownerReferences": meta["ownerReferences"],
        "syncOptions": options,
        "to": target,
    }
    others = [ref for ref in meta["ownerReferences"] if not ref.get("controller") and ref["uid"] != deployment.uid]
    keeper = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name, "uid": deployment.uid}
    kept_options = [
        option for option in (options or "").split(",") if option and not option.strip().startswith("Prune=")
    ]
    return {
        "labels": {TEMPLATE_HASH: None},
        "annotations": {SURGE: orjson.dumps(record).decode(), _SYNC_OPTIONS: ",".join([*kept_options, "Prune=false"])},
        "ownerReferences": [*others, keeper],
    }


def restore(record: Record) -> Json:
    """The merge patch that undoes it. The ReplicaSet then removes its surplus, unready pods first."""
    return {
        "labels": {TEMPLATE_HASH: record.hash},
        "annotations": {SURGE: None, _SYNC_OPTIONS: record.sync_options},
        "ownerReferences": record.owner_references,
    }


@parser
def parse_record(source: str) -> Record:
    raw = orjson.loads(source)
    if raw["format"] != FORMAT:
        raise ValueError(f"it has format {raw['format']!r}, and this release reads format {FORMAT}")
    record = Record(raw["hash"], list(raw["ownerReferences"]), raw.get("syncOptions"))
    if not isinstance(record.hash, str) or not record.owner_uid:
        raise ValueError("it names no ReplicaSet")
    if not isinstance(record.sync_options, str | None) or not all(isinstance(r, dict) for r in record.owner_references):
        raise ValueError("a field has the wrong type")
    return record
