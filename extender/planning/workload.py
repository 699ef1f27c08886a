"""A pod's controllers, and whether they are in a state to lose a pod."""

from typing import NamedTuple

from extender.model import kinds
from extender.model.fields import Owner
from extender.model.pods import REVISION_HASH, Pod, Shape
from extender.model.workloads import Controller, Template
from extender.planning.verdicts import Block, Refusal
from extender.state.catalog import Catalog
from extender.state.cluster import Cluster
from extender.state.nodes import NodeInfo


class Workload(NamedTuple):
    """The controller of some pods, and the Deployment above it."""

    owner: Owner
    controller: Controller | None  # None if we cannot see it.
    parent: Controller | None  # The Deployment.
    replicas: int  # Desired; failing a controller to say, live.

    @classmethod
    def of(cls, owner: Owner, cluster: Cluster, catalog: Catalog) -> "Workload":
        controller = catalog.controller(owner)
        if controller is None:
            return cls(owner, None, None, cluster.owners[owner.uid].live if owner.uid in cluster.owners else 0)
        return cls(owner, controller, catalog.controller(controller.owner), controller.replicas)

    @property
    def top(self) -> Owner:
        """What its user calls the workload."""
        return Owner(self.parent.kind, self.parent.name, self.parent.uid) if self.parent else self.owner

    @property
    def is_custom(self) -> bool:
        """Its controller is of a kind that we do not watch, so we know it only by its pods."""
        return self.owner.kind not in kinds.CONTROLLERS

    @property
    def template(self) -> Template | None:
        return self.controller.template if self.controller else None

    @property
    def digest(self) -> str:
        return self.template.digest if self.template else ""

    @property
    def generation(self) -> int:
        top = self.parent or self.controller
        return top.generation if top else 0

    def gone(self, catalog: Catalog) -> Refusal | None:
        controller = self.controller
        if controller is None:
            missing = kinds.CONTROLLERS.get(self.owner.kind) in catalog.known
        else:
            orphaned = controller.owner and controller.owner.kind == "Deployment" and self.parent is None
            missing = controller.deleting or bool(self.parent and self.parent.deleting)
            missing = missing or bool(orphaned and kinds.DEPLOYMENT in catalog.known)
        return (Block.NOT_RECREATED, "its controller is missing or being deleted") if missing else None

    def unsteady(self, cluster: Cluster, catalog: Catalog) -> Refusal | None:
        controller = self.controller
        if controller is not None:
            revisions = catalog.revisions(controller.owner.uid) if controller.owner else ()
            if controller.rolling or len(revisions) > 1 or (self.parent and self.parent.rolling):
                return Block.ROLLOUT, "a rollout of its workload is under way"
        if self.is_custom:
            shapes = cluster.owners[self.owner.uid].shapes
            if len({shape.labels.get(REVISION_HASH) for shape in shapes}) > 1:
                return Block.ROLLOUT, "a rollout of its workload is under way"
            if any(pod.terminating for shape in shapes for pod in cluster.pods_shaped(shape)):
                return Block.NOT_READY, "one of its workload's pods is terminating, and may not have been replaced"
        pods = cluster.replicas_of(self.owner.uid)
        ready = sum(is_serving(pod, cluster) for pod in pods)
        if not ready == len(pods) == self.replicas:
            return Block.NOT_READY, f"not all replicas are Ready: {ready} of {len(pods)}, with {self.replicas} wanted"
        return None


def is_serving(pod: Pod, cluster: Cluster) -> bool:
    """A pod on a dead node goes on saying that it is Ready until the control plane corrects it."""
    info = cluster.node_infos.get(pod.node)
    return pod.ready_since is not None and not pod.terminating and info is not None and info.node.trouble != "NotReady"


def proven(pods: list[Pod], ready_by: float) -> list[Pod]:
    """Of one controller's pods, those that were Ready by that time, or run well beside one that was."""
    ready = [pod for pod in pods if pod.ready_since is not None]
    long_ready = {pod.uid: pod.node for pod in ready if (pod.ready_since or 0.0) <= ready_by}
    nodes = set(long_ready.values())
    return [pod for pod in ready if pod.uid in long_ready or (pod.runs_well and pod.node in nodes)]


def workload_pods(info: NodeInfo) -> list[Pod]:
    """The pods that keep an autoscaler from removing the node."""
    return list(filter(_occupies, info.pods))


def is_occupied(info: NodeInfo) -> bool:
    return any(map(_occupies, info.pods))


def _occupies(pod: Pod) -> bool:
    shape = pod.shape
    return not (pod.terminating or shape.rules.mirror or shape.is_owned_by("DaemonSet") or shape.is_placeholder)


def budget_refusal(shape: Shape, catalog: Catalog, *, surge: bool) -> Refusal | None:
    budgets = list(catalog.budgets.matching(shape.namespace, shape.labels))
    if len(budgets) > 1:
        names = " and ".join(sorted(budget.name for budget in budgets))
        return Block.BUDGET, f"more than one PodDisruptionBudget (PDB) selects it, which forbids eviction: {names}"
    for budget in budgets:
        # A surge brings its own allowance, unless the budget is short already or says that nothing may move.
        if budget.forbids_moves or not (budget.allowed > 0 or (surge and budget.surplus >= 0)):
            return Block.BUDGET, f"its PodDisruptionBudget (PDB) {budget.name} allows no disruption"
    return None
