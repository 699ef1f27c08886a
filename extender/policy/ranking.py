"""Ranks nodes for one pod, with the pod itself left out of every count.

`Ranking.standing` is the definition. `Ranking.best` finds the node with the lowest standing without visiting most of
them: it knows the best that each group of nodes could offer, and stops at the first node that offers it.
"""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import NamedTuple

from extender.model.pods import Pod
from extender.policy.weights import Policy
from extender.policy.wishes import Wishes
from extender.state.cluster import Cluster, Replicas
from extender.state.nodes import UNHEALTHY, Group, Host, Room

Merit = tuple[int, bool, int, int]  # Health, misses the floor, minus the wishes met, cost. Lower is better.
Candidates = Callable[[Group], Iterable[str]]  # The nodes of a group that may be chosen, in the group's order.

name_of = itemgetter(2)
_first = itemgetter(0)
_NO_REPLICAS = Replicas()


class Terms(NamedTuple):
    """Every term of a node's rank. Costs are in the policy's units."""

    health: int
    misses_floor: bool
    node_wishes: int
    neighbour_wishes: int
    taint_wishes: int
    pool_cost: int
    spread_cost: int
    zone_cost: int

    @property
    def cost(self) -> int:
        return self.pool_cost + self.spread_cost + self.zone_cost

    @property
    def merit(self) -> Merit:
        return self.health, self.misses_floor, -self.node_wishes - self.neighbour_wishes - self.taint_wishes, self.cost

    @property
    def grounds(self) -> Merit:
        """The merit without what is never the reason for a move: taints, and wishes about other pods."""
        return self.health == UNHEALTHY, self.misses_floor, -self.node_wishes, self.cost


class Ranking:
    """Holds until the cluster changes."""

    def __init__(self, cluster: Cluster, policy: Policy, pod: Pod, *, pool_term: bool | None = None) -> None:
        shape = pod.shape
        self._cluster = cluster
        self._on_demand = cluster.nodes.on_demand
        self._spread, self._zone = policy.spread, policy.zone
        self._pool = policy.pool if (not shape.precious if pool_term is None else pool_term) else 0
        self._wishes = Wishes(cluster, pod)
        self.cap = shape.rules.cap if shape.owner else 0

        replicas = cluster.owners.get(shape.owner.uid, _NO_REPLICAS) if shape.owner else _NO_REPLICAS
        self._by_node, self._by_zone = replicas.by_node, replicas.by_zone
        self._held = held = cluster.pods.get(pod.uid)
        counted = bool(held and shape.owner and not held.terminating and held.shape.owner == shape.owner)
        self._own_node = held.node if held and counted else None
        own_host = cluster.hosts.get(self._own_node or "")
        self._own_zone = own_host.group.zone if own_host else None
        self.replicas = replicas.live + (not counted)  # With this one.
        on_demand = replicas.on_demand - (own_host is not None and own_host.group.pool == self._on_demand)
        floor = policy.floor if shape.rules.floor is None else shape.rules.floor
        # The default floor is for workloads. A pod with no controller has one only if it asks.
        self.below_floor = bool(shape.owner or shape.rules.floor) and on_demand < floor.of(self.replicas)

    def on_node(self, name: str) -> int:
        return self._by_node.get(name, 0) - (name == self._own_node)

    def in_zone(self, zone: str) -> int:
        return self._by_zone.get(zone, 0) - (zone == self._own_zone)

    def at_cap(self) -> set[str]:
        return {name for name in self._by_node if self.on_node(name) >= self.cap} if self.cap else set()

    def terms(self, host: Host) -> Terms:
        node, group, wishes = host.node, host.group, self._wishes
        return Terms(
            group.health,
            self.below_floor and group.pool != self._on_demand,
            wishes.for_node(node) if wishes.vary else 0,
            wishes.for_neighbours(node) if wishes.vary else 0,
            wishes.for_taints(group),
            self._pool * group.pool,
            self._spread * self.on_node(node.name),
            self._zone * self.in_zone(group.zone),
        )

    def grounds(self, host: Host) -> Merit:
        """The same as `terms(host).grounds`, without counting other pods."""
        node, group = host.node, host.group
        return (
            group.health == UNHEALTHY,
            self.below_floor and group.pool != self._on_demand,
            -self._wishes.for_node(node) if self._wishes.vary else 0,
            self._pool * group.pool + self._spread * self.on_node(node.name) + self._zone * self.in_zone(group.zone),
        )

    def room(self, host: Host) -> Room:
        cpu, memory, name = host.room
        if self._held is not None and self._held.node == name:
            requests = self._held.shape.spec.requests
            return cpu - requests.cpu, memory - requests.memory, name
        return cpu, memory, name

    def standing(self, host: Host) -> tuple[Merit, Room]:
        return self.terms(host).merit, self.room(host)

    def best(
        self,
        candidates: Candidates,
        *,
        allows: Callable[[str], bool] | None = None,
        better_than: Merit | None = None,
        by_grounds: bool = False,
    ) -> Host | None:
        """The candidate with the lowest standing. `by_grounds` compares `Terms.grounds` in place of the merit.

        With `better_than`, only a node of strictly lower merit will do. `allows` narrows the candidates by a test that
        is too dear to put to all of them.
        """
        hosts, wishes, spread = self._cluster.hosts, self._wishes, self._spread
        by_node, own_node, vary = self._by_node, self._own_node, wishes.vary
        winner: Host | None = None
        merit = better_than
        for bound, group in self._bounds(by_grounds):
            if merit is not None and (bound > merit or (bound == merit and winner is None)):
                break
            taints = wishes.for_taints(group) if group.soft_taints and not by_grounds else 0
            found, lowest = "", (0, 0)
            ideal = (bound[2], 0)
            for name in candidates(group):
                crowding = spread * (by_node.get(name, 0) - (name == own_node))
                unmet = bound[2]
                if found and (unmet, crowding) >= lowest:
                    continue
                if vary:
                    node = hosts[name].node
                    unmet = -taints - wishes.for_node(node) - (0 if by_grounds else wishes.for_neighbours(node))
                if (not found or (unmet, crowding) < lowest) and (allows is None or allows(name)):
                    found, lowest = name, (unmet, crowding)
                    if lowest == ideal:
                        break
            if found:
                offer = (bound[0], bound[1], lowest[0], bound[3] + lowest[1])
                host = hosts[found]
                if merit is None or offer < merit or (offer == merit and winner and host.room < winner.room):
                    winner, merit = host, offer
        return winner

    def _bounds(self, by_grounds: bool) -> list[tuple[Merit, Group]]:
        """Each group with a merit that none of its nodes can beat, the most promising first."""
        wishes, by_zone, own_zone, bounds = self._wishes, self._by_zone, self._own_zone, []
        for group in self._cluster.nodes.groups():
            health, zone, most = group.health, group.zone, 0
            if wishes.vary or group.soft_taints:
                most = wishes.most_for_nodes(group)
                if not by_grounds:
                    most += wishes.most_for_neighbours(group) + wishes.for_taints(group)
            cost = self._pool * group.pool + self._zone * (by_zone.get(zone, 0) - (zone == own_zone))
            misses_floor = self.below_floor and group.pool != self._on_demand
            bounds.append(((health == UNHEALTHY if by_grounds else health, misses_floor, -most, cost), group))
        bounds.sort(key=_first)
        return bounds


def among(names: set[str]) -> Candidates:
    return lambda group: filter(names.__contains__, map(name_of, group.order))


def healthy(group: Group) -> Iterable[str]:
    return () if group.health else map(name_of, group.order)
