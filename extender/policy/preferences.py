"""A pod's own wishes. Each is met or not on a node, and the weights of those that are met add up."""

from collections.abc import Iterator

from extender.model.nodes import ZONE, Node, untolerated
from extender.model.pods import Pod
from extender.policy.topology import Domains, count_live, within_skew
from extender.state.cluster import Cluster
from extender.state.nodes import NodeGroup

# `PreferNoSchedule` taints and `ScheduleAnyway` constraints carry no weight. They count as the strongest affinity does.
UNWEIGHTED = 100


class Preferences:
    __slots__ = ("_counted", "_nodes", "_subject", "_tolerations", "vary")

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        spec = pod.shape.spec
        self._tolerations = spec.tolerations
        self._nodes = [(weight, cluster.nodes.select(term)) for weight, term in spec.node_preferences]
        about_pods = spec.preferred_affinity or spec.preferred_anti_affinity or spec.soft_spread
        self._subject = cluster, pod
        self._counted: list[tuple[int, Domains]] | None = None if about_pods else []
        self.vary = bool(self._nodes or about_pods)  # Whether the nodes of one group can differ.

    @property
    def _pods(self) -> list[tuple[int, Domains]]:
        """Counted on first use, because the planner's first question about a pod does without."""
        if self._counted is None:
            self._counted = list(_about_pods(*self._subject))
        return self._counted

    def for_node(self, node: Node) -> int:
        """Preferred node affinity."""
        return sum([weight for weight, selection in self._nodes if node.name in selection.names]) if self._nodes else 0

    def for_pods(self, node: Node) -> int:
        """Preferred pod affinity and anti-affinity, and `ScheduleAnyway` spread."""
        met = 0
        for weight, domains in self._pods:
            if domains.admits(node.labels.get(domains.key)):
                met += weight
        return met

    def for_taints(self, group: NodeGroup) -> int:
        """Zero, or less for each `PreferNoSchedule` taint that the pod does not tolerate."""
        return -UNWEIGHTED * len(untolerated(group.soft_taints, self._tolerations)) if group.soft_taints else 0

    def most_for_nodes(self, group: NodeGroup) -> int:
        """No node of the group has a higher `for_node`."""
        return sum([weight for weight, selection in self._nodes if group in selection.groups]) if self._nodes else 0

    def most_for_pods(self, group: NodeGroup) -> int:
        """No node of the group has a higher `for_neighbours`."""
        most = 0
        for weight, domains in self._pods:
            if domains.key == ZONE and group.zone:
                most += weight * domains.admits(group.zone)
            elif domains.values or not domains.inside:
                most += weight
        return most


def _about_pods(cluster: Cluster, pod: Pod) -> Iterator[tuple[int, Domains]]:
    spec, leaving = pod.shape.spec, {pod.uid, *cluster.released}
    for preferences, inside in ((spec.preferred_affinity, True), (spec.preferred_anti_affinity, False)):
        for weight, term in preferences:
            key = term.topology_key
            yield weight, Domains(key, count_live(cluster, cluster.selected_by(term), key, leaving), inside)
    for spread in spec.soft_spread:
        yield UNWEIGHTED, within_skew(cluster, pod.shape, spread, spec.soft_spread, leaving)
