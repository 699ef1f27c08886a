"""The leader's loop: catch up, follow the moves in flight, plan, start what is due, and wait for a change."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import monotonic, time

from extender import metrics
from extender.controller.api import Api, Leadership
from extender.controller.deletion_costs import CostWriter
from extender.controller.desk import Desk
from extender.controller.executor import Mover
from extender.controller.report import Reporter, Status
from extender.controller.snapshot import PlanningSnapshot
from extender.controller.state import StateConfigMap
from extender.controller.sweeper import Sweeper
from extender.controller.tracker import Tracker
from extender.errors import ApiError
from extender.model.fields import BadObject
from extender.pacing import Pacer
from extender.planning.planner import Plan, Planner
from extender.settings import Settings
from extender.state.freshness import Freshness
from extender.state.store import Store

log = logging.getLogger(__name__)

_REREAD_AFTER = 30.0  # So that deleting the ConfigMap clears the back-offs of a running leader.
_REPLAN_AFTER = 300.0  # Pins and the hourly limits run out with no event to say so.
_POLL = 0.1


class Rebalancer:
    def __init__(
        self,
        api: Api,
        store: Store,
        settings: Settings,
        *,
        freshness: Freshness,
        leadership: Leadership,
        scheduler_stale_reason: Callable[[], str | None],
        pacer: Pacer,
        status: Status,
    ) -> None:
        self._api, self._store, self._settings, self._pacer = api, store, settings, pacer
        self._freshness, self._leadership, self._scheduler_stale_reason = freshness, leadership, scheduler_stale_reason
        self._status, self._reporter = status, Reporter(api, status)
        self._changed = asyncio.Event()

    async def run(self) -> None:
        leadership = self._leadership
        while True:
            self._status.leading, self._status.holder = leadership.leading, leadership.holder
            if not leadership.leading:
                await asyncio.sleep(_POLL)
            elif not self._freshness.good_for_placing:
                self._note_staleness()
                await asyncio.sleep(_POLL)
            else:
                snapshot = PlanningSnapshot(self._store, self._changed.set)
                try:
                    await self._lead(snapshot, leadership.term)
                finally:
                    snapshot.close()
                    self._reporter.stand_by()

    async def _lead(self, snapshot: PlanningSnapshot, term: int) -> None:
        def may_act() -> bool:
            return self._leadership.leading and self._leadership.term == term and self._freshness.stale_reason() is None

        book = StateConfigMap(self._api, self._settings)
        desk = Desk(self._api, self._store, snapshot, book, self._reporter, self._settings, self._pacer, may_act)
        shift = _Shift(desk, self._status, self._scheduler_stale_reason)
        interval = self._settings.rebalance_interval
        while self._leadership.term == term:
            self._status.leading, self._status.holder = self._leadership.leading, self._leadership.holder
            if not may_act():
                self._note_staleness()
                await self._pacer.run(snapshot.catch_up())
                await asyncio.sleep(_POLL)
                continue
            self._changed.clear()
            started = monotonic()
            try:
                pauses = await shift.one_pass()
                metrics.PASSES.inc()
            except (ApiError, BadObject) as error:
                pauses = {"api" if isinstance(error, ApiError) else "ledger": str(error)}
            self._reporter.paused(pauses, book.stored["metadata"]["uid"] if book.stored else "")
            if not book.loaded:
                await asyncio.sleep(1)
            elif not shift.costs.queue:
                # However busy the cluster is, leave most of the time to the scheduler.
                urgent = book.ledger.flights or snapshot.cluster.released
                rest = max(0.02 if urgent else min(interval, 1.0), 2 * (monotonic() - started))
                await asyncio.sleep(min(rest, interval))
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(0.0, min(interval, 1.0 if urgent else interval) - rest)):
                        await self._changed.wait()

    def _note_staleness(self) -> None:
        stale_reason = self._freshness.stale_reason()
        starting = all(source.synced or not source.problem for source in self._freshness.sources)
        starting = starting and not all(source.synced for source in self._freshness.sources)
        if stale_reason and not starting:
            self._reporter.paused({**self._status.paused, "stale-cache": stale_reason})


class _Shift:
    """One term of leadership."""

    def __init__(self, desk: Desk, status: Status, scheduler_stale_reason: Callable[[], str | None]) -> None:
        self.costs = CostWriter(desk)
        self._desk, self._status, self._scheduler_stale_reason = desk, status, scheduler_stale_reason
        self._mover = Mover(desk, lambda: desk.may_act() and scheduler_stale_reason() is None)
        self._tracker, self._sweeper = Tracker(desk), Sweeper(desk.api, desk.snapshot.cluster)
        self._read_at = 0.0
        self._plan, self._basis = Plan(), object()

    async def one_pass(self) -> dict[str, str]:
        """Returns what keeps moves from starting."""
        desk, book = self._desk, self._desk.book
        await desk.pacer.run(desk.snapshot.catch_up())
        if not book.loaded or monotonic() - self._read_at > _REREAD_AFTER:
            try:
                await book.load()
            except BadObject:
                await self._sweeper.sweep()  # No surge can be followed without the ledger, and none may stay open.
                raise
            self._read_at = monotonic()
            self._forget()
            await book.save()
        book.ledger.prune(time())
        await self._tracker.follow()
        await self._sweeper.sweep({flight.pod_uid for flight in book.ledger.flights.values()})
        pauses = {"misses": book.ledger.pause(), "scheduler": self._scheduler_stale_reason()}
        if desk.settings.rebalance != "off":
            await self._replan()
        if desk.settings.rebalance == "on" and not any(pauses.values()):
            await self._mover.start_due(self._plan, self._sweeper.busy_owners())
        self._status.flights = list(book.ledger.flights.values())
        metrics.MOVES_IN_FLIGHT.set(len(self._status.flights))
        if desk.settings.deletion_cost:
            await self.costs.work()
            self._status.costs_pending = len(self.costs.queue)
        else:
            desk.snapshot.touched.clear()
        return {reason: message for reason, message in pauses.items() if message}

    def _forget(self) -> None:
        """Back-offs of controllers that are gone."""
        backoffs, owners = self._desk.book.ledger.backoffs, self._desk.snapshot.cluster.owners
        for uid in [uid for uid, backoff in backoffs.items() if uid not in owners and backoff.until < time()]:
            del backoffs[uid]

    async def _replan(self) -> None:
        desk = self._desk
        inputs = replace(desk.inputs(), mid_move=self._tracker.mid_move(), refused=self._mover.refusals())
        waits = [uid for uid, backoff in inputs.ledger.backoffs.items() if backoff.until > inputs.now]
        basis = (desk.snapshot.version, desk.book.version, inputs.mid_move, inputs.refused, waits)
        if basis == self._basis and inputs.now - self._status.planned_at < _REPLAN_AFTER:
            return
        planner = Planner(inputs, desk.snapshot.content)
        with metrics.PLAN_DURATION.time():
            await desk.pacer.run(planner.steps())
            await desk.pacer.run(planner.simulation.undo())
        self._plan, self._basis = planner.plan, basis
        await desk.pacer.run(desk.reporter.plan(self._plan, inputs))


async def stand_aside(api: Api, store: Store, settings: Settings) -> None:
    """With nothing to lead: publish the settings for `plan`, and undo the surges that an earlier run left open."""
    book, sweeper = StateConfigMap(api, settings), Sweeper(api, store.cluster)
    published = False
    while True:
        if not published:
            try:
                await book.load()
                await book.save()
                published = True
            except (ApiError, BadObject) as error:
                published = not isinstance(error, ApiError) or error.status not in (0, 409, 429, 500, 503)
                if published:
                    log.info(f"`evenkeel plan` will not see the settings in force: {error}")
        await sweeper.sweep()
        await asyncio.sleep(1 if published else 5)
