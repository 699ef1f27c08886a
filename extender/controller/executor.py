"""Starts the moves of the plan in hand as they fall due, each after checking it again."""

import logging
from collections.abc import Callable, Container, Generator
from dataclasses import replace

from extender.controller import surge
from extender.controller.api import Api
from extender.controller.holds import Holds
from extender.controller.phases import Outcome
from extender.controller.readiness import came_back_from, has_free_slot, is_due
from extender.controller.report import Reporter
from extender.controller.snapshot import PlanningSnapshot
from extender.controller.state import StateConfigMap
from extender.controller.validation import CacheBehind, confirm_move, confirm_rescue, is_untouched
from extender.errors import ApiError
from extender.model import kinds
from extender.model.fields import Json
from extender.model.pods import Pod
from extender.pacing import Pacer
from extender.planning.evaluator import MoveEvaluator
from extender.planning.inputs import PlanInput
from extender.planning.simulation import Simulation
from extender.planning.state import InFlightMove, uid_end
from extender.planning.verdicts import Motive, Move, Plan
from extender.planning.workload import Workload

log = logging.getLogger(__name__)

_RECHECKS_A_PASS = 20


class Executor:
    """The queue of planned moves. `inputs` gives the cluster and the time as they are now."""

    def __init__(
        self,
        api: Api,
        config_map: StateConfigMap,
        reporter: Reporter,
        snapshot: PlanningSnapshot,
        inputs: Callable[[], PlanInput],
        may_start: Callable[[], bool],
    ) -> None:
        self.holds = Holds(inputs().settings.rebalance_interval)
        self._api, self._config_map, self._reporter, self._snapshot = api, config_map, reporter, snapshot
        self._inputs, self._may_start = inputs, may_start
        self._queue: dict[int, Move] = {}  # By their place in the plan.
        self._outdated: set[int] = set()  # These wait for the next plan, and keep their room until then.

    @property
    def has_moves(self) -> bool:
        return len(self._queue) > len(self._outdated)

    def take(self, plan: Plan) -> None:
        self._queue, self._outdated = dict(enumerate(plan.moves)), set()

    async def start_due(self, pacer: Pacer, unavailable: Container[str], *, paused: bool) -> None:
        """While `paused`, only pods on a sick node move."""
        await pacer.run(self._snapshot.catch_up())
        expected: dict[str, list[Pod]] = {}  # Moves that the plan puts first keep their room.
        emptying: set[str] = set()
        seen: set[str] = set()
        inputs, rechecks = self._inputs(), 0
        has_slot = has_free_slot(inputs)
        async for place, planned in pacer.paced(list(self._queue.items())):
            rescue, owner = planned.motive is Motive.RESCUE, planned.pod.shape.owner
            if rechecks >= _RECHECKS_A_PASS or not (has_slot or rescue):
                return
            assert owner is not None
            pod = inputs.cluster.pods.get(planned.pod.uid)
            if pod is None or pod.terminating or pod.node != planned.pod.node or pod.shape.owner != owner:
                del self._queue[place]
                self._outdated.discard(place)
                continue
            source = inputs.cluster.node_infos.get(pod.node)
            if paused and not (rescue or (source and source.fault)):
                continue
            next_up = rescue or (owner.uid not in seen and owner.uid not in unavailable)
            seen.add(owner.uid)
            if next_up and place not in self._outdated:
                workload = Workload.of(owner, inputs.cluster, inputs.catalog)
                if is_due(inputs, planned._replace(pod=pod), workload, self._snapshot.recovered_at):
                    rechecks += 1
                    move = await pacer.result(self._still_right(planned, pod, expected, emptying))
                    if move is None:
                        self._outdated.add(place)
                    elif is_due(inputs, move, workload, self._snapshot.recovered_at) and await self._start(
                        move, workload
                    ):
                        del self._queue[place]
                        inputs = self._inputs()
                        has_slot = has_free_slot(inputs)
                        continue
            expected.setdefault(planned.target, []).append(planned.replacement)
            if planned.empties:
                emptying.add(pod.node)

    def _still_right(
        self, planned: Move, pod: Pod, expected: dict[str, list[Pod]], emptying: set[str]
    ) -> Generator[None, None, Move | None]:
        """Judges the pod again: on the cluster as it is now, with none of the plan's other moves taken for granted."""
        inputs = self._inputs()
        source = inputs.cluster.node_infos.get(pod.node)
        if source is None:
            return None
        evaluated = replace(inputs, refused=self.holds.current(inputs.now))
        if planned.motive is Motive.RESCUE:
            move = MoveEvaluator(evaluated).rescue(pod) if source.suspicion and pod.never_started else None
            return move if isinstance(move, Move) else None
        with Simulation(inputs.cluster) as simulation:
            simulation.resume(inputs)
            evaluator = MoveEvaluator(evaluated, expected)
            evaluator.emptying |= emptying
            yield from evaluator.pending.seat()
            move = evaluator.verdict(pod)
        # A lesser move than the planned one is a detour: the plan's earlier moves have yet to make room.
        return (
            move if isinstance(move, Move) and move.motive is planned.motive and move.saving >= planned.saving else None
        )

    async def _start(self, move: Move, workload: Workload) -> bool:
        inputs = self._inputs()
        record, rescue = _record(inputs, move, workload), move.motive is Motive.RESCUE
        try:
            raw = await (
                confirm_rescue(self._api, move.pod)
                if rescue
                else confirm_move(self._api, inputs.cluster, move, workload)
            )
        except CacheBehind as behind:
            log.debug("a move waits for the cache", extra={"pod": move.pod.key, "behind": str(behind)})
            return False
        except ApiError as error:
            self._refused(record, workload, error)
            return False
        if not self._may_start():
            return False
        if rescue:
            self._config_map.note_rescue(record.owner_uid, move.pod.created, inputs.now)
            await self._config_map.save()
            return await self._act(move, record, workload, raw)

        if node := came_back_from(inputs, move, workload):
            backoff = self._config_map.note_comeback(workload, node, inputs.now)
            await self._config_map.save()
            note = f"a pod that was moved to {node} could not stay there"
            self._reporter.move(record, workload, Outcome.MISSED, note, backoff)
            if move.motive is not Motive.HEALTH:
                return False
        take_back = self._config_map.start(record, workload, empties=move.empties)
        await self._config_map.save()
        if not self._snapshot.has_news_of(move) and await self._act(move, record, workload, raw):
            return True
        take_back()
        await self._config_map.save()
        return False

    async def _act(self, move: Move, record: InFlightMove, workload: Workload, raw: Json) -> bool:
        """Returns False only if the pod is sure to be untouched."""
        if not self._may_start():
            return False
        # Nothing can fence a leader that freezes from here until its request is sent. What is left to protect the
        # workload then is the request's preconditions, and the pod's budget.
        try:
            if move.surge:
                await self._api.patch_metadata(raw, surge.release(raw, workload, move.target))
            else:
                await self._api.evict(raw)
        except ApiError as error:
            if error.status in (404, 409):
                self._reporter.move(record, workload, Outcome.DROPPED, "the pod changed or went first")
                return False
            if await self._untouched(record, error):
                self._refused(record, workload, error)
                return False
            # An eviction that hangs, as in a dead webhook, stalls this loop. It must not be tried again at once.
            self.holds.add(record.owner_uid, error, self._inputs().now)
        else:
            self.holds.lift(record.owner_uid)
        outcome = Outcome.RESCUED if move.motive is Motive.RESCUE else Outcome.STARTED
        self._reporter.move(record, workload, outcome, move.reason + " (replacement first)" * move.surge)
        return True

    async def _untouched(self, record: InFlightMove, error: ApiError) -> bool:
        if error.status in (0, 504):
            return False  # The request may still be on its way.
        if error.status < 500:
            return True
        raw = await self._api.get(kinds.POD, record.namespace, record.pod)
        return raw is not None and is_untouched(raw, record)

    def _refused(self, record: InFlightMove, workload: Workload, error: ApiError) -> None:
        self.holds.add(record.owner_uid, error, self._inputs().now)
        self._reporter.move(record, workload, Outcome.REFUSED, str(error))


def _record(inputs: PlanInput, move: Move, workload: Workload) -> InFlightMove:
    replicas = inputs.cluster.replicas_of(workload.owner.uid)
    newest, timeout = max(pod.created for pod in replicas), inputs.settings.move_timeout
    if workload.parent and workload.parent.deadline:
        timeout = min(timeout, workload.parent.deadline)
    return InFlightMove(
        namespace=move.pod.shape.namespace,
        pod=move.pod.name,
        pod_uid=move.pod.uid,
        owner_kind=workload.owner.kind,
        owner_name=workload.owner.name,
        owner_uid=workload.owner.uid,
        source=move.pod.node,
        target=move.target,
        motive=move.motive.value,
        surge=move.surge,
        started=inputs.now,
        deadline=inputs.now + timeout,
        generation=workload.generation,
        newest=newest,
        newest_uids=[uid_end(pod) for pod in replicas if pod.created == newest],
        replicas=workload.replicas,
    )
