"""Empties on-demand nodes onto those that stay anyway, under `EVENKEEL_CONSOLIDATE=on`."""

from extender.planning.emptying import empty_nodes
from extender.planning.search import Proposals, Search


def propose(search: Search) -> Proposals:
    if search.inputs.settings.consolidate:
        yield from empty_nodes(search, "consolidate", consolidating=True)
