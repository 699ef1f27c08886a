"""A picture of the cache that has the same size whatever the cluster's.

It is taken in small steps, and the cache changes between them. So each loop walks a copy of the keys, and a step looks
its object up again. The totals may mix moments that are a fraction of a second apart.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.model.nodes import CORDON
from extender.model.pods import TEMPLATE_HASH, Pod, Shape
from extender.server.status.top import Top
from extender.state.cluster import Cluster, Replicas
from extender.state.nodes import NodeInfo

ZONES_SHOWN = 18  # Over all pools.
NODES_SHOWN = 72  # Over all zones.
ROWS, COLUMNS = 30, 30
PROBLEMS_SHOWN = 20


class Place(NamedTuple):
    pool: int
    zone: str
    node: str


@dataclass(slots=True)
class Load:
    """Requests and allocatable amounts, of one node or of several."""

    nodes: int = 0
    troubled: int = 0
    pods: int = 0
    cpu: int = 0
    cpu_room: int = 0
    memory: int = 0
    memory_room: int = 0

    def add(self, info: NodeInfo) -> "Load":
        room = info.node.allocatable
        self.nodes += 1
        self.troubled += _is_troubled(info)
        self.pods += len(info.pods)
        self.cpu += min(info.cpu, room.cpu)  # A pod that we cannot read stands in as a huge one.
        self.cpu_room += room.cpu
        self.memory += min(info.memory, room.memory)
        self.memory_room += room.memory
        return self


class NodeLine(NamedTuple):
    name: str
    state: str
    troubled: bool
    load: Load


@dataclass
class Zone:
    load: Load = field(default_factory=Load)
    busiest: Top[str] = field(default_factory=lambda: Top(NODES_SHOWN))
    lines: list[NodeLine] = field(default_factory=list)


@dataclass
class Row:
    """One controller's replicas."""

    name: str
    revision: str
    live: int
    on_demand: int
    by_node: dict[str, int]
    our_costs: int = 0
    other_costs: int = 0
    goes_first: Pod | None = None  # Of those with a deletion cost, the one with the lowest.

    @property
    def bound(self) -> int:
        return sum(self.by_node.values())


class Survey:
    """`needle` is in lower case. It keeps the nodes or the workloads that it names, with what runs on or under them."""

    def __init__(self, cluster: Cluster, needle: str) -> None:
        self.zones: dict[tuple[int, str], Zone] = {}  # By pool and zone, in order.
        self.zone_count = self.node_count = self.workload_count = 0  # Before anything is left out.
        self.rows: list[Row] = []
        self.columns: list[Place] = []
        self.bad_annotations: dict[str, None] = {}
        self._cluster, self._needle = cluster, needle
        self._named: set[str] = set()  # Nodes that the needle names,
        self._hosting: set[str] = set()  # and those that run a workload that it names.

    def steps(self) -> Iterator[None]:
        if self._needle:
            yield from self._name_nodes()
        yield from self._workloads()
        yield from self._nodes()
        for pod in list(self._cluster.bare.values()):
            self._note_problems(pod.shape, pod.name)
            yield

    def _name_nodes(self) -> Iterator[None]:
        nodes = self._cluster.nodes
        for info in list(nodes.node_infos.values()):
            if self._needle in f"{info.node.name} {info.group.zone} {nodes.kinds.pool_name(info.group.pool)}".lower():
                self._named.add(info.node.name)
            yield

    def _workloads(self) -> Iterator[None]:
        owners, largest = self._cluster.owners, Top[str](ROWS)
        for uid in list(owners):
            yield
            if (replicas := owners.get(uid)) is None:
                continue
            shapes = list(replicas.shapes)
            owner = shapes[0].owner
            assert owner is not None
            # A DaemonSet is on every node by design.
            if replicas.live and owner.kind != "DaemonSet":
                name = f"{shapes[0].namespace}/{owner.name}"
                if self._keeps(name, replicas):
                    largest.offer((-replicas.live, name, uid), uid)
            for shape in shapes:
                if shape.rules.problems:
                    self._note_problems(shape, owner.name)
                    yield
        self.workload_count = largest.offered
        for uid in largest.items():
            if uid in owners:
                yield from self._row(owners[uid])

    def _keeps(self, name: str, replicas: Replicas) -> bool:
        if not self._needle:
            return True
        if self._needle in name.lower():
            self._hosting.update(replicas.by_node)
            return True
        return not replicas.by_node.keys().isdisjoint(self._named)

    def _row(self, replicas: Replicas) -> Iterator[None]:
        shapes = list(replicas.shapes)
        owner, revision = shapes[0].owner, shapes[0].labels.get(TEMPLATE_HASH, "")
        assert owner is not None
        stem = owner.name.removesuffix(f"-{revision}")
        name = f"{shapes[0].namespace}/{stem}"
        row = Row(name, owner.name[len(stem) :], replicas.live, replicas.on_demand, dict(replicas.by_node))
        self.rows.append(row)
        lowest = 0
        for shape in shapes:
            for pod in list(self._cluster.pods_shaped(shape)) if shape in replicas.shapes else ():
                if (cost := pod.deletion_cost) and not pod.terminating:
                    row.our_costs += cost.ours
                    row.other_costs += not cost.ours
                    if row.goes_first is None or cost.value < lowest:
                        row.goes_first, lowest = pod, cost.value
                yield

    def _nodes(self) -> Iterator[None]:
        node_infos = self._cluster.node_infos
        replicas_shown: Counter[str] = Counter()
        for row in self.rows:
            for name, count in row.by_node.items():
                replicas_shown[name] += count
                yield
        zones: dict[tuple[int, str], Zone] = {}
        columns, first_zones = Top[Place](COLUMNS), Top[tuple[int, str]](ZONES_SHOWN)
        for name in list(node_infos):
            yield
            if (info := node_infos.get(name)) is None:
                continue
            kept = not self._needle or name in self._named or name in self._hosting
            # Beside a workload's own nodes stand the others, if there is room: that it is not on them is the news.
            if kept or (not self._named and len(node_infos) <= COLUMNS):
                columns.offer((-replicas_shown[name], name), Place(info.group.pool, info.group.zone, name))
            if kept:
                key = info.group.pool, info.group.zone
                if key not in zones:
                    zones[key] = Zone()
                    first_zones.offer(key, key)
                zones[key].load.add(info)
                busy = info.cpu / max(1, info.node.allocatable.cpu)
                zones[key].busiest.offer((not _is_troubled(info), -busy, name), name)
        self.columns, self.node_count, self.zone_count = sorted(columns.items()), columns.offered, len(zones)
        self.zones = {key: zones[key] for key in first_zones.items()}
        everything = sum(zone.load.nodes for zone in self.zones.values()) <= NODES_SHOWN
        for zone in self.zones.values():
            names = zone.busiest.items()
            names = sorted(names) if everything else names[: NODES_SHOWN // len(self.zones)]
            zone.lines = [_line(node_infos[name]) for name in names if name in node_infos]
            yield

    def _note_problems(self, shape: Shape, name: str) -> None:
        for problem in shape.rules.problems:
            if len(self.bad_annotations) < PROBLEMS_SHOWN:
                self.bad_annotations[f"{shape.namespace}/{name}: {problem}"] = None


def _is_troubled(info: NodeInfo) -> bool:
    return bool(info.fault or info.suspicion)


def _line(info: NodeInfo) -> NodeLine:
    node = info.node
    if info.health != "healthy":
        state = info.health
    else:
        state = "cordoned" if CORDON in node.hard_taints else "tainted" if node.hard_taints else ""
    return NodeLine(node.name, state, _is_troubled(info), Load().add(info))
