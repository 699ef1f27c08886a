"""A trial layout of pods on nodes, under the scheduler's hard rules. It knows nothing of volumes or of extenders.

It does not use the product's own fit, which it is there to check, and which obeys annotations that no autoscaler reads.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from extender.model.nodes import Node, untolerated
from extender.model.pods import Shape
from extender.model.spec import PodTerm, Spec, Spread
from extender.sandbox.scaling.records import PodRecord


class PackedNode:
    """A node with its pods, and the sums of their requests."""

    __slots__ = ("cpu", "memory", "node", "pods")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.pods: list[PodRecord] = []
        self.cpu = self.memory = 0

    @property
    def utilization(self) -> float:
        """The larger of the requested shares of CPU and of memory."""
        room = self.node.allocatable
        return max(self.cpu / max(room.cpu, 1), self.memory / max(room.memory, 1))

    @property
    def movable(self) -> list[PodRecord]:
        """The pods that would need another node."""
        return [pod for pod in self.pods if not pod.resident and not pod.terminating]

    def takes(self, spec: Spec) -> bool:
        """The filters that look at this node alone."""
        node, wanted = self.node, spec.requests
        if self.cpu + wanted.cpu > node.allocatable.cpu or self.memory + wanted.memory > node.allocatable.memory:
            return False
        if node.trouble or len(self.pods) >= node.max_pods or not _tolerates(spec, node):
            return False
        for name, amount in wanted.other:
            used = sum(pod.shape.spec.requests.amounts()[name] for pod in self.pods)
            if used + amount > node.allocatable.amounts()[name]:
                return False
        for mine in spec.host_ports:
            if any(mine.clashes(port) for pod in self.pods for port in pod.shape.spec.host_ports):
                return False
        return spec.node_affinity.matches(node)


class Packing:
    """`hosts` is keyed by node name. Taking a host out of it takes its pods out of every count."""

    def __init__(self, nodes: Iterable[Node], pods: Iterable[PodRecord]) -> None:
        self.hosts = {node.name: PackedNode(node) for node in nodes}
        self._repelling: set[PodTerm] = set()
        for pod in pods:
            if host := self.hosts.get(pod.node):
                self.put(pod, host)

    def open(self, node: Node, daemons: Iterable[PodRecord]) -> PackedNode:
        """Adds a node that does not exist yet, with those of the daemons that would run on it."""
        host = self.hosts[node.name] = PackedNode(node)
        for daemon in daemons:
            self.place(daemon, [host])
        return host

    def put(self, pod: PodRecord, host: PackedNode) -> None:
        spec = pod.shape.spec
        host.pods.append(pod)
        host.cpu += spec.requests.cpu
        host.memory += spec.requests.memory
        if spec.anti_affinity:
            self._repelling.update(spec.anti_affinity)

    def place(self, pod: PodRecord, hosts: Iterable[PackedNode]) -> PackedNode | None:
        """Puts the pod on the first of these hosts where it fits."""
        rules = None
        for host in hosts:
            if host.takes(pod.shape.spec):
                rules = list(self._rules(pod.shape)) if rules is None else rules
                if not rules or all(rule(host.node) for rule in rules):
                    self.put(pod, host)
                    return host
        return None

    def remove(self, host: PackedNode, destinations: Iterable[PackedNode]) -> bool:
        """Takes a host out and places its pods on the destinations. If one of them fits nowhere, nothing changes."""
        del self.hosts[host.node.name]
        others = [other for other in destinations if other.node.name in self.hosts]
        filled: list[PackedNode] = []
        for pod in host.movable:
            if (target := self.place(pod, others)) is None:
                for other in filled:
                    requests = other.pods.pop().shape.spec.requests
                    other.cpu -= requests.cpu
                    other.memory -= requests.memory
                self.hosts[host.node.name] = host
                return False
            filled.append(target)
        return True

    def _rules(self, shape: Shape) -> Iterator[Callable[[Node], bool]]:
        """The filters that depend on where other pods are."""
        for term in shape.spec.anti_affinity:
            yield _outside(term, self._count(term, self.hosts.values()))
        for term in self._repelling:
            if _selects(term, shape):
                holders = (h for h in self.hosts.values() if any(term in p.shape.spec.anti_affinity for p in h.pods))
                yield _outside(term, Counter(host.node.labels.get(term.topology_key) for host in holders))
        for term in shape.spec.affinity:
            yield self._beside(term, shape)
        for spread in shape.spec.hard_spread:
            yield self._within_skew(spread, shape)

    def _beside(self, term: PodTerm, shape: Shape) -> Callable[[Node], bool]:
        counts = self._count(term, self.hosts.values())
        if not counts.total() and _selects(term, shape):  # The first of a set that wants its own company.
            return lambda node: term.topology_key in node.labels
        return lambda node: counts[node.labels.get(term.topology_key)] > 0

    def _within_skew(self, spread: Spread, shape: Shape) -> Callable[[Node], bool]:
        eligible = (
            host
            for host in self.hosts.values()
            if (not spread.honors_affinity or shape.spec.node_affinity.matches(host.node))
            and (not spread.honors_taints or _tolerates(shape.spec, host.node))
        )
        counts, key = self._count(spread.term, eligible, terminating=False), spread.term.topology_key
        fewest = min(counts.values(), default=0) if len(counts) >= spread.min_domains else 0
        most = fewest + spread.max_skew - _selects(spread.term, shape)
        return lambda node: key in node.labels and counts[node.labels[key]] <= most

    @staticmethod
    def _count(term: PodTerm, hosts: Iterable[PackedNode], *, terminating: bool = True) -> Counter[str | None]:
        """The term's pods by domain, with a zero for each domain that has none."""
        counts: Counter[str | None] = Counter()
        for host in hosts:
            if (domain := host.node.labels.get(term.topology_key)) is not None:
                counts[domain] += sum(_selects(term, p.shape) for p in host.pods if terminating or not p.terminating)
        return counts


def _outside(term: PodTerm, counts: Counter[str | None]) -> Callable[[Node], bool]:
    return lambda node: term.topology_key not in node.labels or not counts[node.labels[term.topology_key]]


def _selects(term: PodTerm, shape: Shape) -> bool:
    """Of a namespace's labels, only the one with its name is known here."""
    if not term.selector.matches(shape.labels):
        return False
    by_label, labels = term.namespace_selector, {"kubernetes.io/metadata.name": shape.namespace}
    return shape.namespace in term.namespaces or (by_label is not None and by_label.matches(labels))


def _tolerates(spec: Spec, node: Node) -> bool:
    return not node.hard_taints or not untolerated(node.hard_taints, spec.tolerations)
