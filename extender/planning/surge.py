"""Whether a pod's replacement can be started first. `controller.surge` says how that is done."""

from extender.model import kinds
from extender.model.pods import TEMPLATE_HASH, Shape
from extender.planning.workload import Workload
from extender.state.catalog import Catalog


def obstacle(shape: Shape, workload: Workload, catalog: Catalog, single_writer: str | None) -> str | None:
    if shape.is_owned_by("StatefulSet"):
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
