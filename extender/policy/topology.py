"""Counting other pods by topology domain, for affinity and spread, whether required or preferred."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from extender.model.nodes import Node, NodeAffinity, Toleration, untolerated
from extender.model.pods import Shape
from extender.model.spec import Spread
from extender.state.cluster import Cluster
from extender.state.nodes import NodeTest
from extender.state.tallies import Selected, bump


class Domains(NamedTuple):
    """A condition on one node label: its value is among `values`, or is not."""

    key: str
    values: Collection[str]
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


def count_live(
    cluster: Cluster, pods: Iterable[Shape | Selected], key: str, without: Iterable[str], test: NodeTest | None = None
) -> dict[str, int]:
    """The live ones of these pods by domain, but for those whose UIDs are in `without`."""
    left_out = [pod for pod in map(cluster.pods.get, without) if pod and not pod.terminating]
    counts: dict[str, int] = {}
    for tally in cluster.tallies(pods, key, test):
        if counts:
            for domain, count in tally.live.items():
                bump(counts, domain, count)
        else:
            counts = tally.live.copy()
        for pod in left_out:
            info = cluster.node_infos.get(pod.node) if pod.shape in tally.shapes else None
            if info and (own := tally.domain(info.node)) is not None:
                bump(counts, own, -1)
    return counts


def within_skew(
    cluster: Cluster, shape: Shape, spread: Spread, siblings: tuple[Spread, ...], without: Iterable[str]
) -> Domains:
    """Where one more pod of this shape keeps the skew within the constraint's limit."""
    key, spec, selector = spread.term.topology_key, shape.spec, spread.term.selector
    eligible = _Eligible(
        tuple([other.term.topology_key for other in siblings]),
        spec.node_affinity if spread.honors_affinity else None,
        spec.tolerations if spread.honors_taints else None,
    )
    # The scheduler counts no pods for an empty selector.
    counts = (
        count_live(cluster, cluster.selected_by(spread.term), key, without, eligible) if selector.requirements else {}
    )
    domains = cluster.nodes.select(eligible).domains(key, cluster.node_infos)
    fewest = min(counts.values()) if counts and len(counts) == domains >= spread.min_domains else 0
    most = fewest + spread.max_skew - selector.matches(shape.labels)
    over = {value for value, count in counts.items() if count > most} if most else counts
    return Domains(key, over, inside=False, needs_label=True)
