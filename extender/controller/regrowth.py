"""Has the autoscaler add the cheap nodes that a plan's commands need.

    recorded -> placeholders Pending -> bound -> keepers in their place -> the emptied nodes are gone: keepers released

Once the nodes are there, the next plan empties on-demand nodes onto them like onto any other. A regrowth that lets no
node go is a miss, and the next one waits for longer. There is one at a time, since each holds up the autoscaler's
scale-down.
"""

import logging
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from extender.controller import placeholders
from extender.controller.api import Api
from extender.controller.node_phases import RegrowthOutcome, patience
from extender.controller.report import Reporter
from extender.controller.state import StateConfigMap
from extender.errors import ApiError
from extender.model import kinds
from extender.model.fields import Json
from extender.model.pods import KEEPER, PLACEHOLDER, ROLE, Pod
from extender.model.units import format_duration
from extender.once import Once
from extender.planning.inputs import PlanInput
from extender.planning.state import NodePhase, Regrowth
from extender.planning.verdicts import Command, Plan

log = logging.getLogger(__name__)

_NODES_A_BATCH, _PODS_A_BATCH = 10, 300
_ALL_SEEN_AFTER = 30.0  # By then a placeholder that the watch has not shown was preempted, or never created.
_RETRY_AFTER = 5.0


class Regrower:
    """The one maker of placeholders and keepers. `inputs` gives the cluster and the time as they are now."""

    def __init__(
        self,
        api: Api,
        config_map: StateConfigMap,
        reporter: Reporter,
        inputs: Callable[[], PlanInput],
        may_start: Callable[[], bool],
    ) -> None:
        self._api, self._config_map, self._reporter = api, config_map, reporter
        self._inputs, self._may_start = inputs, may_start
        self._complaints, self._tidied_at = Once(), float("-inf")

    async def start(self, plan: Plan) -> None:
        """Placeholders take the cheap room that there is, so they wait until no other command needs it."""
        inputs = self._inputs()
        state, settings, now = inputs.state, inputs.settings, inputs.now
        commands = [command for command in plan.commands if command.empties]
        if state.regrowth or state.regrowing_waits(now) or not (commands and commands[0].adds) or self._ours(inputs):
            return
        batch, new = _batch(commands), {node.name: node for node in plan.added}
        youngest = max(move.pod.ready_since or now for command in batch for move in command.moves)
        is_settled = not settings.settle_time or now - youngest >= settings.settle_time
        if not is_settled or state.emptying().difference(plan.emptied) or not self._may_start():
            return
        moves = placeholders.cheap_moves(inputs, batch, new)
        record = Regrowth(f"evenkeel-regrow-{round(now * 1000):x}", now, now + settings.move_timeout, len(moves))
        self._config_map.update_regrowth(record)
        await self._config_map.save()
        try:
            job = await self._create_timer(record.name, PLACEHOLDER, record.deadline)
            # After a miss, every other try takes cheap nodes in any zone.
            for pod in placeholders.placeholders(job, inputs, moves, new, pin_zones=state.regrow_misses % 2 == 0):
                await self._api.create(kinds.POD, pod)
        except ApiError as error:
            await self._end(f"its placeholders cannot be created: {error}")
            return
        added, emptied = sum(len(each.adds) for each in batch), sum(len(each.empties) for each in batch)
        note = f"{len(moves)} placeholder(s) ask for {added} cheap node(s), so that {emptied} on-demand node(s) can go"
        self._reporter.regrowth(RegrowthOutcome.STARTED, note, self._config_map.uid)

    async def follow(self, plan: Plan) -> None:
        inputs = self._inputs()
        record, settings = inputs.state.regrowth, inputs.settings
        if record is None:
            await self._tidy(inputs, self._remove_all)
        elif not (settings.regrow and settings.rebalance == "on"):
            await self._end("regrowing has been turned off")
        elif record.keeping_since:
            await self._keep(inputs, record, plan)
        else:
            await self._await_nodes(inputs, record)

    async def _await_nodes(self, inputs: PlanInput, record: Regrowth) -> None:
        pods, infos, now = self._ours(inputs, PLACEHOLDER), inputs.cluster.node_infos, inputs.now
        all_seen = len(pods) >= record.placeholders or (pods and now - record.started > _ALL_SEEN_AFTER)
        all_bound = all_seen and all(pod.node in infos for pod in pods)
        # The Job takes the placeholders away at the deadline, and they show which nodes have come until then.
        if not all_bound and now < record.deadline - (record.deadline - record.started) / 10:
            return
        nodes = sorted({pod.node for pod in pods if pod.node in infos and infos[pod.node].node.created >= pod.created})
        if not nodes:
            waited = f"no cheap node was added in {format_duration(record.deadline - record.started)}"
            await self._end("its placeholders fitted on the nodes that there were" if all_bound else waited)
            return
        deadline = now + patience(inputs.settings) + inputs.settings.removal_timeout
        self._config_map.update_regrowth(record := replace(record, keeping_since=now, nodes=nodes, deadline=deadline))
        await self._config_map.save()
        self._reporter.nodes_added(nodes, self._config_map.uid)
        await self._attempt(self._hand_over)

    async def _keep(self, inputs: PlanInput, record: Regrowth, plan: Plan) -> None:
        """Released any earlier, a keeper would let the autoscaler drain its node back onto an emptied one."""
        state, now = inputs.state, inputs.now
        if now < record.deadline and any(name in inputs.cluster.node_infos for name in record.nodes):
            if self._ours(inputs, PLACEHOLDER):
                await self._tidy(inputs, self._hand_over, PLACEHOLDER)
                return
            begun = any(each.phase in (NodePhase.EMPTYING, NodePhase.EMPTIED) for each in state.nodes.values())
            if begun or plan.emptied or (not record.removed and now - record.keeping_since < patience(inputs.settings)):
                return
        await self._end("no on-demand node has gone for the nodes that were added")

    async def _hand_over(self) -> None:
        """It can be repeated, by another leader too."""
        inputs = self._inputs()
        record = inputs.state.regrowth
        assert record is not None
        job = await self._create_timer(f"{record.name}-keep", KEEPER, record.deadline)
        for number, node in enumerate(record.nodes):
            await self._create(kinds.POD, placeholders.keeper(job, number, node, inputs.settings.placeholder_image))
        await remove_placeholders(self._api, PLACEHOLDER)

    async def _end(self, if_missed: str) -> None:
        inputs = self._inputs()
        record = inputs.state.regrowth
        assert record is not None
        wait = self._config_map.end_regrowth(inputs.now)
        await self._config_map.save()
        if record.removed:
            note = f"{len(record.nodes)} cheap node(s) have taken the place of {record.removed} on-demand node(s)"
            self._reporter.regrowth(RegrowthOutcome.SAVED, note, self._config_map.uid)
        else:
            note = f"{if_missed}; the next try is in {format_duration(wait)} at the earliest"
            self._reporter.regrowth(RegrowthOutcome.MISSED, note, self._config_map.uid)
        await self._attempt(self._remove_all)

    async def _remove_all(self) -> None:
        await remove_placeholders(self._api, PLACEHOLDER, KEEPER)

    async def _tidy(self, inputs: PlanInput, work: Callable[[], Awaitable[None]], *roles: str) -> None:
        """Does the work now and again for as long as such pods are there."""
        if inputs.now - self._tidied_at >= _RETRY_AFTER and self._ours(inputs, *roles):
            await self._attempt(work)

    async def _attempt(self, work: Callable[[], Awaitable[None]]) -> None:
        """An error in it holds up no move."""
        self._tidied_at = self._inputs().now
        try:
            await work()
        except ApiError as error:
            if self._complaints.is_news(error.status):
                log.warning(f"cannot replace or remove our placeholders, which go at their deadline: {error}")

    async def _create_timer(self, name: str, role: str, deadline: float) -> Json:
        inputs = self._inputs()
        job = placeholders.timer(name, role, deadline - inputs.now, inputs.settings.placeholder_image)
        return await self._create(kinds.JOB, job)

    async def _create(self, kind: kinds.Kind, raw: Json) -> Json:
        try:
            return await self._api.create(kind, raw)
        except ApiError as error:
            if error.status == 409 and (
                found := await self._api.get(kind, self._api.namespace, raw["metadata"]["name"])
            ):
                return found
            raise

    def _ours(self, inputs: PlanInput, *roles: str) -> list[Pod]:
        pods = (pod for pod in inputs.cluster.bare.values() if pod.shape.is_placeholder and not pod.terminating)
        ours = (pod for pod in pods if pod.shape.namespace == self._api.namespace)
        return [pod for pod in ours if not roles or pod.shape.labels[ROLE] in roles]


async def remove_placeholders(api: Api, *roles: str) -> None:
    """Deletes our pods of these roles, and the Jobs that hold their deadlines."""
    for kind in (kinds.POD, kinds.JOB):
        await api.delete_all(kind, f"{ROLE} in ({','.join(roles)})")


def _batch(commands: list[Command]) -> list[Command]:
    nodes = pods = 0
    for count, command in enumerate(commands):
        nodes, pods = nodes + len(command.adds), pods + len(command.moves)
        if count and (nodes > _NODES_A_BATCH or pods > _PODS_A_BATCH):
            return commands[:count]
    return commands
