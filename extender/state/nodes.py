"""Nodes, grouped by what the ranking cannot tell apart, and within a group ordered by free room."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

from extender.model.nodes import Node, Taint
from extender.model.pods import Pod
from extender.model.selectors import Selector

Pools = tuple[tuple[Selector, ...], ...]  # Cheapest first. A node is in a pool if any of its selectors matches.
Room = tuple[int, int, str]  # Minus the free CPU, minus the free memory, the name: the roomiest node sorts first.

HEALTHY, DEPARTING, UNHEALTHY = range(3)
_SELECTIONS_KEPT = 256


class Traits(NamedTuple):
    health: int
    pool: int
    zone: str
    soft_taints: tuple[Taint, ...]


class Group:
    """Nodes with the same traits."""

    __slots__ = ("health", "order", "pool", "soft_taints", "traits", "zone")

    def __init__(self, traits: Traits) -> None:
        self.traits = traits
        self.health, self.pool, self.zone, self.soft_taints = traits
        self.order: list[Room] = []


class Host:
    """A node and the pods that hold room on it, the terminating and the assumed ones included."""

    __slots__ = ("cpu", "filed", "group", "memory", "node", "pods", "terminating")

    def __init__(self, node: Node, group: Group) -> None:
        self.node = node
        self.group = group
        self.pods: list[Pod] = []
        self.cpu = self.memory = self.terminating = 0
        self.filed: Room | None = None  # Its entry in `group.order`.

    @property
    def room(self) -> Room:
        allocatable = self.node.allocatable
        return self.cpu - allocatable.cpu, self.memory - allocatable.memory, self.node.name

    def count(self, pod: Pod, change: int) -> None:
        if change > 0:
            self.pods.append(pod)
        elif self.pods[-1] is pod:  # The usual case, in an undo and for an assumption. It saves comparing the rest.
            self.pods.pop()
        else:
            self.pods.remove(pod)
        requests = pod.shape.spec.requests
        self.cpu += change * requests.cpu
        self.memory += change * requests.memory
        self.terminating += change * pod.terminating


class NodeTest(Hashable, Protocol):
    def matches(self, node: Node) -> bool: ...


class Selection:
    """The nodes that pass a test, kept up as nodes change."""

    __slots__ = ("_domains", "groups", "names")

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.groups: Counter[Group] = Counter()
        self._domains: dict[str, int] = {}

    def add(self, host: Host) -> None:
        self.names.add(host.node.name)
        self.groups[host.group] += 1
        self._domains.clear()

    def discard(self, host: Host) -> None:
        if host.node.name in self.names:
            self.names.remove(host.node.name)
            self.groups[host.group] -= 1
            if not self.groups[host.group]:
                del self.groups[host.group]
            self._domains.clear()

    def domains(self, key: str, hosts: dict[str, Host]) -> int:
        """How many values the label has among these nodes."""
        if key not in self._domains:
            self._domains[key] = len({hosts[name].node.labels.get(key) for name in self.names} - {None})
        return self._domains[key]


class NodeIndex:
    def __init__(self, pools: Pools) -> None:
        self.pools = pools
        self.on_demand = len(pools)  # The rank of a node that is in no pool.
        self.hosts: dict[str, Host] = {}
        self.names: set[str] = set()
        self.unsorted: set[Host] = set()  # Hosts whose room changed. Filing them lazily makes a pod event cheap.
        self._groups: dict[Traits, Group] = {}
        self._selections: dict[tuple[type, NodeTest], Selection] = {}

    def add(self, node: Node) -> Host:
        pool = next(
            (rank for rank, pool in enumerate(self.pools) if any(s.matches(node.labels) for s in pool)), self.on_demand
        )
        health = UNHEALTHY if node.trouble else DEPARTING if node.departing else HEALTHY
        traits = Traits(health, pool, node.zone, node.soft_taints)
        group = self._groups.get(traits) or self._groups.setdefault(traits, Group(traits))
        host = self.hosts[node.name] = Host(node, group)
        self.names.add(node.name)
        self._file(host)
        for (_, test), selection in self._selections.items():
            if test.matches(node):
                selection.add(host)
        return host

    def remove(self, name: str) -> None:
        host = self.hosts.pop(name)
        self.names.remove(name)
        self.unsorted.discard(host)
        self._unfile(host)
        if not host.group.order:
            del self._groups[host.group.traits]
        for selection in self._selections.values():
            selection.discard(host)

    def groups(self) -> Sequence[Group]:
        """Every group, with its order up to date."""
        if self.unsorted:
            for host in self.unsorted:
                self._unfile(host)
                self._file(host)
            self.unsorted.clear()  # Unlike `pop`, this shrinks a set that was once large.
        return list(self._groups.values())

    def select(self, test: NodeTest) -> Selection:
        key = (type(test), test)
        selection = self._selections.pop(key, None)
        if selection is None:
            selection = Selection()
            for host in self.hosts.values():
                if test.matches(host.node):
                    selection.add(host)
            if len(self._selections) >= _SELECTIONS_KEPT:
                del self._selections[next(iter(self._selections))]
        self._selections[key] = selection  # Last in the dict is the most recently used.
        return selection

    def pool_name(self, rank: int) -> str:
        return "on-demand" if rank == self.on_demand else f"cheap-{rank}"

    @staticmethod
    def _file(host: Host) -> None:
        host.filed = host.room
        insort(host.group.order, host.filed)

    @staticmethod
    def _unfile(host: Host) -> None:
        assert host.filed is not None
        del host.group.order[bisect_left(host.group.order, host.filed)]
