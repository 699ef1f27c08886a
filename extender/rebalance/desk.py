"""What the parts of the leader's loop share."""

from collections.abc import Callable
from time import time
from typing import NamedTuple

from extender.pacing import Pacer
from extender.rebalance.api import Api
from extender.rebalance.book import Book
from extender.rebalance.gates import Situation
from extender.rebalance.report import Reporter
from extender.rebalance.shadow import Shadow
from extender.settings import Settings
from extender.state.store import Store


class Desk(NamedTuple):
    """What the leader works with, for as long as it leads."""

    api: Api
    store: Store
    shadow: Shadow
    book: Book
    reporter: Reporter
    settings: Settings
    pacer: Pacer
    may_act: Callable[[], bool]  # We still lead, and the cache is fresh.

    def situation(self) -> Situation:
        return Situation(self.shadow.cluster, self.store.catalog, self.settings, time(), self.book.ledger)
