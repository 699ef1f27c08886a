"""The strategies. Each proposes commands on the simulated cluster that the earlier ones leave."""

from extender.planning.search import Strategy
from extender.planning.strategies import cheaper_pool, consolidate, empty_node, regrow, repair, rescue, spread

# Spread comes last, because a pod that is about to find a cheaper node should not be moved twice.
STRATEGIES: list[Strategy] = [
    rescue.propose,
    repair.propose,
    empty_node.propose,
    consolidate.propose,
    regrow.propose,
    cheaper_pool.propose,
    spread.propose,
]
