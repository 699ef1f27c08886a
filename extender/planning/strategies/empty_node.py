"""Moves all the pods of an on-demand node to cheaper nodes, so that an autoscaler can remove it."""

from extender.planning.emptying import empty_nodes
from extender.planning.search import Proposals, Search


def propose(search: Search) -> Proposals:
    if not (search.order.dearest_first and search.inputs.settings.consolidate):  # Else a cheaper node would go first.
        yield from empty_nodes(search, "empty-node", consolidating=False)
