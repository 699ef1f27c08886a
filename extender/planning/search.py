"""Finds moves by making them on a draft of the cluster, until none is left to make.

Each move strictly lowers its workload's sum of grounds, which is bounded, so planning ends and so does moving.
Planning is a generator of small steps, so that a server can answer the scheduler in between.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from operator import attrgetter

from extender.model.pods import Pod
from extender.planning.checks import PlanInput
from extender.planning.equivalent import EquivalentPods, seniority
from extender.planning.evaluator import MoveEvaluator
from extender.planning.simulation import Simulation
from extender.planning.verdicts import Block, Motive, Move, Stay
from extender.planning.workload import Workload
from extender.state.nodes import NodeGroup, NodeInfo

Steps = Generator[None, None, None]
# The order of work. Spread comes last, and among on-demand nodes last of all, because a pod that is about to find a
# cheaper node should not be moved twice.
_URGENT, _POOL, _SPREAD, _SPREAD_ON_DEMAND = range(4)
_WHEREVER_IT_IS = (Block.NOT_OURS, Block.NOT_RECREATED, Block.OPT_IN)


@dataclass
class Plan:
    moves: list[Move] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=list)
    emptying: set[str] = field(default_factory=set)


class Search:
    """`content` maps controllers whose pods want nothing to their template's digest.

    The search skips those and adds to them. The caller drops an entry when its pods change, and all when a node does.
    The controllers in `late` move only when no other can.
    """

    def __init__(self, inputs: PlanInput, simulation: Simulation, content: dict[str, str], late: set[str]) -> None:
        self.plan = Plan()
        self.rounds_moved: dict[str, set[int]] = {}  # By controller.
        self._round = 0
        self._inputs, self._cluster = inputs, inputs.cluster
        self._simulation, self._content, self._late = simulation, content, late
        self._stays: dict[str, list[Stay]] = {}
        self._moved: set[str] = set()
        self._freed: set[NodeGroup] = set()

    def steps(self) -> Steps:
        self._simulation.land(self._inputs.ledger.flights.values())
        self._evaluator = MoveEvaluator(self._inputs)
        self.plan.emptying = self._evaluator.emptying
        movers: dict[int, dict[str, None]] = {tier: {} for tier in range(4)}
        pending = list(self._cluster.owners)
        while pending:
            for uid in pending:
                yield from self._survey(uid, movers, first=not self._round)
            self._round, self._freed, self._moved = self._round + 1, set(), set()
            if self._late and any(owners.keys() - self._late for owners in movers.values()):
                self._moved |= self._late
                movers = {
                    tier: {uid: None for uid in owners if uid not in self._late} for tier, owners in movers.items()
                }
            for tier, owners in movers.items():
                movers[tier] = {}
                if owners:
                    yield from self._empty_nodes(list(owners)) if tier == _POOL else self._settle(list(owners), tier)
                    self._moved.update(owners)  # Whether or not they did, their verdicts are out of date.
                    if tier in (_URGENT, _SPREAD) and self._freed and movers[_SPREAD_ON_DEMAND]:
                        break  # The room that was freed may let a pod go somewhere cheaper.
            pending = sorted(self._moved) + [
                uid for uid in self._stays if uid not in self._moved and self._reopened(uid)
            ]
        for pod in list(self._cluster.bare.values()):
            if pod.node in self._cluster.node_infos and not pod.terminating and not pod.shape.rules.surge_record:
                verdict = self._evaluator.verdict(pod)
                self.plan.stays += [verdict] if isinstance(verdict, Stay) else []
            yield
        moved = {move.pod.uid for move in self.plan.moves}
        for stays in self._stays.values():
            self.plan.stays += [stay for stay in stays if stay.pod.uid not in moved]
            yield

    def _survey(self, uid: str, movers: dict[int, dict[str, None]], *, first: bool) -> Steps:
        """Judge all of a controller's pods, and sort out which kinds of move it has."""
        self._stays.pop(uid, None)
        owner = next(iter(self._cluster.owners[uid].shapes)).owner
        assert owner is not None
        digest = Workload.of(owner, self._cluster, self._inputs.catalog).digest
        yield
        if first and self._content.get(uid) == digest:
            return
        stays, restless = [], False
        for _, pods in EquivalentPods(self._evaluator, uid).worst_first():
            held: dict[str, Stay] = {}  # By node, and under "" one that holds on any node.
            for pod in pods:
                verdict = held.get("") or held.get(pod.node) or self._evaluator.verdict(pod)
                restless = restless or verdict is not None
                yield
                if isinstance(verdict, Move):
                    tier = self._tier(verdict)
                    movers[tier][uid] = None
                    if tier == _URGENT:
                        movers[_POOL][uid] = None  # It keeps its turn in the order in which nodes are emptied.
                    return  # Its other pods will be judged when this one has moved.
                if not isinstance(verdict, Stay):
                    break
                held["" if verdict.block in _WHEREVER_IT_IS else pod.node] = verdict
                stays.append(Stay(pod, *verdict[1:]))
        if stays:
            self._stays[uid] = stays
        if first and not restless and uid not in self._inputs.ledger.flights:
            self._content[uid] = digest

    def _reopened(self, uid: str) -> bool:
        return bool(self._freed) and any(
            stay.depends_on is None or not stay.depends_on.isdisjoint(self._freed) for stay in self._stays[uid]
        )

    def _settle(self, owners: list[str], tier: int) -> Steps:
        # Within one workload the worst pod spreads first, whatever its pool, or it would only take another's place.
        last = _URGENT if tier == _URGENT else _SPREAD_ON_DEMAND
        for uid in sorted(owners, key=self._name):
            equivalent = EquivalentPods(self._evaluator, uid)
            while move := (yield from self._best_move(equivalent, last)):
                self._make(move)
                equivalent.regroup(move.pod.node, move.target)

    def _best_move(self, equivalent: EquivalentPods, last_tier: int) -> Generator[None, None, Move | None]:
        cluster, evaluator = self._cluster, self._evaluator
        # Taking the largest saving each time is what keeps the moves fewest. A pod saves one zone weight more by
        # staying in its zone, so the worst pod of another zone may still beat the worst pod of all.
        by_zone: dict[str, Move] = {}
        good_enough = None
        for placed, pods in equivalent.worst_first():
            if good_enough is not None and placed <= good_enough:
                break
            zone = cluster.node_infos[pods[0].node].group.zone
            for pod in pods if zone not in by_zone else ():
                verdict = evaluator.verdict(pod)
                yield
                if verdict is None:
                    break
                if isinstance(verdict, Move) and self._tier(verdict) <= last_tier:
                    by_zone[zone] = verdict
                    good_enough = good_enough or (*placed[:4], placed[4] - self._inputs.settings.policy.zone)
                    break
        return max(by_zone.values(), key=attrgetter("saving"), default=None)

    def _empty_nodes(self, owners: list[str]) -> Steps:
        """Moves to a cheaper pool go node by node: the dearest pool first, and in it the emptiest node first."""
        cluster, chosen = self._cluster, set(owners)
        names: set[str] = set()
        for uid in owners:
            names.update(cluster.owners[uid].by_node)
            yield
        order, cheapest = [], min(group.pool for group in cluster.nodes.groups())
        for name in names & cluster.nodes.names:
            info = cluster.node_infos[name]
            if info.group.pool > cheapest or info.group.virtual or info.group.accelerated:
                order.append((-info.group.pool, *_load(info), name))
            yield
        for *_, name in sorted(order):
            pods = [pod for pod in cluster.node_infos[name].pods if pod.shape.owner and pod.shape.owner.uid in chosen]
            for pod in sorted(pods, key=lambda pod: (-pod.shape.spec.requests.cpu, seniority(pod))):
                verdict = None if pod.terminating else self._evaluator.verdict(pod, moves_only=True)
                if isinstance(verdict, Move) and self._tier(verdict) <= _POOL:
                    self._make(verdict)
                yield

    def _make(self, move: Move) -> None:
        source, workload = self._cluster.node_infos[move.pod.node], self._evaluator.model(move.pod)[1]
        assert workload is not None
        self.plan.moves.append(move)
        self.rounds_moved.setdefault(workload.owner.uid, set()).add(self._round)
        self._simulation.put(move.replacement._replace(ready_since=self._inputs.now))
        self._evaluator.checks.planned[workload.owner.uid] += 1
        self._evaluator.full_groups.freed(source.group)
        self._freed.add(source.group)
        if move.empties:
            self._evaluator.emptying.add(move.pod.node)

    def _tier(self, move: Move) -> int:
        if move.motive is Motive.SPREAD:
            nodes = self._cluster.nodes
            return _SPREAD_ON_DEMAND if nodes.node_infos[move.pod.node].group.pool == nodes.on_demand else _SPREAD
        return _POOL if move.motive is Motive.POOL else _URGENT

    def _name(self, uid: str) -> tuple[str, str]:
        shape = next(iter(self._cluster.owners[uid].shapes))
        return shape.namespace, shape.owner.name if shape.owner else ""


def workload_pods(info: NodeInfo) -> list[Pod]:
    """The pods that keep an autoscaler from removing the node."""
    return [
        pod
        for pod in info.pods
        if not (pod.terminating or pod.shape.rules.mirror or (pod.shape.owner and pod.shape.owner.kind == "DaemonSet"))
    ]


def _load(info: NodeInfo) -> tuple[int, int]:
    pods = workload_pods(info)
    return sum(pod.shape.spec.requests.cpu for pod in pods), len(pods)
