"""The strategies. Each proposes commands on the simulated cluster that the earlier ones leave."""

from extender.planning.search import Strategy
from extender.planning.strategies import cheaper_pool, repair, rescue, spread

# Spread comes last, because a pod that is about to find a cheaper node should not be moved twice.
STRATEGIES: list[Strategy] = [
    rescue.propose,
    repair.propose,
    cheaper_pool.propose,
    spread.propose,
]
