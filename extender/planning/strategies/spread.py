"""Evens out a workload's replicas over nodes and zones, one move at a time."""

from extender.planning.search import Proposals, Search
from extender.planning.strategies.worst_first import move_worst_first
from extender.planning.verdicts import Move


def propose(search: Search) -> Proposals:
    nodes = search.cluster.nodes

    def is_cheap(move: Move) -> bool:
        return not nodes.node_infos[move.pod.node].group.on_demand

    # Within one workload the worst pod goes first, whatever its pool, or it would only take another's place.
    yield from move_worst_first(search, "spread", search.claim(is_cheap), _any_move)
    # Cheap room that has just been freed may take an on-demand pod, which the next round will show.
    if all(group.on_demand for group in search.freed):
        yield from move_worst_first(search, "spread", search.claim(_any_move), _any_move)


def _any_move(move: Move) -> bool:
    return True
