"""Counting other pods by topology domain, for affinity and spread, whether required or preferred."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from extender.model.nodes import Node, NodeAffinity, Toleration, untolerated
from extender.model.pods import Pod, Shape
from extender.model.spec import PodTerm, Spread
from extender.state.cluster import Cluster


class Domains(NamedTuple):
    """A condition on one node label: its value is among `values`, or is not."""

    key: str
    values: set[str]
    inside: bool
    needs_label: bool = False

    def admits(self, value: str | None) -> bool:
        if value is None:
            return not (self.inside or self.needs_label)
        return (value in self.values) == self.inside


class _Eligible(NamedTuple):
    """The nodes over which a spread constraint measures skew."""

    keys: tuple[str, ...]
    affinity: NodeAffinity | None
    tolerations: tuple[Toleration, ...] | None

    def matches(self, node: Node) -> bool:
        return (
            all(key in node.labels for key in self.keys)
            and (self.affinity is None or self.affinity.matches(node))
            and (self.tolerations is None or not untolerated(node.hard_taints, self.tolerations))
        )


def pods_matching(cluster: Cluster, term: PodTerm, without: str) -> Iterator[Pod]:
    """The bound pods that a term selects, terminating ones included, but for the pod with the UID `without`."""
    for shape in cluster.shapes_matching(term):
        for pod in cluster.pods_shaped(shape):
            if pod.node and pod.uid != without:
                yield pod


def domains_of(cluster: Cluster, key: str, pods: Iterable[Pod]) -> set[str]:
    hosts = cluster.hosts
    nodes = {pod.node for pod in pods}
    return {value for name in nodes if name in hosts and (value := hosts[name].node.labels.get(key)) is not None}


def within_skew(
    cluster: Cluster, shape: Shape, spread: Spread, siblings: tuple[Spread, ...], pods: Iterable[Pod]
) -> Domains:
    """Where one more pod of this shape keeps the skew of `pods` within the constraint's limit."""
    key, spec = spread.term.topology_key, shape.spec
    eligible = cluster.nodes.select(
        _Eligible(
            tuple(other.term.topology_key for other in siblings),
            spec.node_affinity if spread.honors_affinity else None,
            spec.tolerations if spread.honors_taints else None,
        )
    )
    counts: dict[str, int] = {}
    for pod in pods if spread.term.selector.requirements else ():  # The scheduler counts none for an empty selector.
        if pod.node in eligible.names:
            value = cluster.hosts[pod.node].node.labels[key]
            counts[value] = counts.get(value, 0) + 1
    domains = eligible.domains(key, cluster.hosts)
    fewest = min(counts.values()) if counts and len(counts) == domains >= spread.min_domains else 0
    most = fewest + spread.max_skew - spread.term.selector.matches(shape.labels)
    return Domains(key, {value for value, count in counts.items() if count > most}, inside=False, needs_label=True)
