"""What the parts of the leader's loop share."""

from collections.abc import Callable
from time import time
from typing import NamedTuple

from extender.controller.api import Api
from extender.controller.report import Reporter
from extender.controller.snapshot import PlanningSnapshot
from extender.controller.state import StateConfigMap
from extender.pacing import Pacer
from extender.planning.checks import PlanInput
from extender.settings import Settings
from extender.state.store import Store


class Desk(NamedTuple):
    """What the leader works with, for as long as it leads."""

    api: Api
    store: Store
    snapshot: PlanningSnapshot
    book: StateConfigMap
    reporter: Reporter
    settings: Settings
    pacer: Pacer
    may_act: Callable[[], bool]  # We still lead, and the cache is fresh.

    def inputs(self) -> PlanInput:
        return PlanInput(self.snapshot.cluster, self.store.catalog, self.settings, time(), self.book.ledger)
