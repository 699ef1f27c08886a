"""What can hold back a move that would otherwise be a gain."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from extender.model import kinds
from extender.model.pods import Pod, Shape
from extender.planning import surge
from extender.planning.state import RebalancerState
from extender.planning.verdicts import Block, Refusal
from extender.planning.workload import Workload, budget_refusal
from extender.policy.fit import Fit, FullGroups
from extender.settings import Settings
from extender.state.catalog import Catalog
from extender.state.cluster import Cluster
from extender.state.nodes import NodeInfo


@dataclass
class PlanInput:
    """Everything that a verdict depends on."""

    cluster: Cluster
    catalog: Catalog
    settings: Settings
    now: float
    ledger: RebalancerState = field(default_factory=RebalancerState)
    # Controllers that are unsteady only because of our own move. They keep their place in a plan.
    mid_move: frozenset[str] = frozenset()
    refused: Mapping[str, str] = field(default_factory=dict)  # Controllers whose last eviction was refused, and why.


class DisruptionChecks:
    def __init__(self, inputs: PlanInput, full_groups: FullGroups) -> None:
        self.planned: Counter[str] = Counter()  # Moves so far in this plan, by controller.
        self._inputs, self._full_groups = inputs, full_groups
        self._standing: dict[tuple[Shape, bool], Refusal | None] = {}
        self._queue: list[tuple[Fit, list[Pod]]] | None = None

    def wants_surge(self, shape: Shape) -> bool:
        mode = self._inputs.settings.surge
        return mode == "on" or (mode == "annotated" and "surge" in shape.rules.rebalance)

    def surge_obstacle(self, shape: Shape, workload: Workload, fit: Fit) -> str | None:
        return surge.obstacle(shape, workload, self._inputs.catalog, fit.volumes.single_writer)

    def method_refusal(self, shape: Shape, workload: Workload, obstacle: str | None) -> Refusal | None:
        """For a pod that will not surge: may it be evicted first instead?"""
        asked = shape.rules.rebalance
        if "downtime" in asked:
            return None
        if "surge" in asked or (obstacle and workload.replicas == 1):
            return Block.NO_SURGE, f"it cannot surge: {obstacle or 'EVENKEEL_SURGE is off'}"
        if workload.replicas == 1:
            return (
                Block.SINGLE_REPLICA,
                'moving a single replica is an outage; annotate it evenkeel/rebalance: "surge" or "downtime"',
            )
        return None

    def workload_refusal(self, pod: Pod, workload: Workload, target: NodeInfo, *, surging: bool) -> Refusal | None:
        ledger, now = self._inputs.ledger, self._inputs.now
        if (pod.shape, surging) not in self._standing:
            self._standing[pod.shape, surging] = self._standing_refusal(pod.shape, workload, surging)
        if refusal := self._standing[pod.shape, surging]:
            return refusal
        limit = 2 * workload.replicas
        if ledger.moves_made(workload, now) + self.planned[workload.owner.uid] >= limit:
            return Block.MOVE_LIMIT, f"its workload has had its {limit} moves for this hour"
        return ledger.backed_off(workload, target.node, now)

    def _standing_refusal(self, shape: Shape, workload: Workload, surging: bool) -> Refusal | None:
        """What no move in this plan can change."""
        inputs, uid = self._inputs, workload.owner.uid
        catalog = inputs.catalog
        if uid not in inputs.mid_move:
            if uid in inputs.ledger.flights:
                return Block.NOT_READY, "the replacement from its workload's last move is not Ready"
            if refusal := workload.unsteady(inputs.cluster, catalog) or budget_refusal(shape, catalog, surge=surging):
                return refusal
        if any(kind is kinds.BUDGET and key.startswith(f"{shape.namespace}/") for kind, key in catalog.odd):
            return Block.BUDGET, "its namespace has a PodDisruptionBudget that we cannot read"
        if uid in inputs.refused:
            return Block.REFUSED, f"the API server refused its last move: {inputs.refused[uid]}"
        return None

    def pending_for(self, info: NodeInfo) -> list[Pod]:
        """The Pending pods that could take room on this node."""
        if self._queue is None:
            by_shape: dict[Shape, list[Pod]] = {}
            for pod in self._inputs.cluster.unbound.values():
                if not pod.terminating and not pod.shape.spec.gated:
                    by_shape.setdefault(pod.shape, []).append(pod)
            self._queue = [(Fit(self._full_groups, pods[0]), pods) for pods in by_shape.values()]
        waiting = []
        for fit, pods in self._queue:
            # If it was refused and we cannot model it, what it lacks is a volume or a device, and may never come.
            fits = not (fit.unknown and pods[0].refused_before) and fit.refusal(info) is None
            waiting += [pod for pod in pods if (pod.nominated == info.node.name if pod.nominated else fits)]
        return waiting
