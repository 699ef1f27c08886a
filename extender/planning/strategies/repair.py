"""Mends a broken rule, health, safety or a preference, one move at a time."""

from extender.planning.search import Proposals, Search
from extender.planning.strategies.worst_first import move_worst_first
from extender.planning.verdicts import GAINS, Move


def propose(search: Search) -> Proposals:
    return move_worst_first(search, "repair", search.claim(_mends), _mends)


def _mends(move: Move) -> bool:
    return move.motive not in GAINS
