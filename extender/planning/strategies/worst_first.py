"""Moves a workload's worst-placed pod, again and again. Several strategies go about it this way."""

from collections.abc import Callable, Generator

from extender.planning.equivalent import EquivalentPods
from extender.planning.search import Proposals, Search
from extender.planning.verdicts import Command, Move, Stay


def move_worst_first(search: Search, strategy: str, owners: list[str], suits: Callable[[Move], bool]) -> Proposals:
    def name(uid: str) -> tuple[str, str]:
        shape = search.cluster.owners[uid].shape
        return shape.namespace, shape.owner.name if shape.owner else ""

    for uid in sorted(owners, key=name):
        equivalent = EquivalentPods(search.evaluator, uid)
        while move := (yield from _best_move(search, equivalent, suits)):
            yield Command(strategy, (move,))
            equivalent.regroup(move.pod.node, move.target)


def _best_move(
    search: Search, equivalent: EquivalentPods, suits: Callable[[Move], bool]
) -> Generator[None, None, Move | None]:
    # Taking the largest gain each time is what keeps the moves fewest. A pod gains one zone weight more by staying in
    # its zone, so the worst pod of another zone may still beat the worst pod of all.
    by_zone: dict[str, Move] = {}
    good_enough = None
    for placed, pods in equivalent.worst_first():
        if good_enough is not None and placed <= good_enough:
            break
        zone = search.cluster.node_infos[pods[0].node].group.zone
        for pod in pods if zone not in by_zone else ():
            verdict = search.evaluator.verdict(pod)
            yield
            if isinstance(verdict, Move) and suits(verdict):
                by_zone[zone] = verdict
                good_enough = good_enough or (*placed[:4], placed[4] - search.inputs.settings.policy.cost(in_zone=1))
            if not isinstance(verdict, Stay):
                break  # Only what keeps a pod can differ within a set.
    return max(by_zone.values(), key=lambda move: move.cost_gain, default=None)
