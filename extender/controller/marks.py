"""Keeps new pods off the nodes that we are emptying, on every replica. The scheduler may be calling any of them."""

import logging

from extender.clock import Clock
from extender.controller import state_format
from extender.controller.state_format import UnreadableState
from extender.controller.state_reader import READ_EVERY, StateReader
from extender.model.fields import Json
from extender.planning.state import RebalancerState
from extender.state.nodes import NodeIndex

log = logging.getLogger(__name__)

SPREADS_IN = 2 * READ_EVERY  # How long a new mark may take to reach the other replicas.


class Marks:
    """The marks on the nodes that the verbs rank. The leader shows its own; the others read them from our ConfigMap."""

    def __init__(self, reader: StateReader, nodes: NodeIndex, clock: Clock, *, enabled: bool) -> None:
        self._reader, self._nodes, self._clock, self._enabled = reader, nodes, clock, enabled
        self._state = RebalancerState()
        self._decoded: Json | None = None

    def show(self, state: RebalancerState) -> None:
        self._state = state
        marked = state.marked(self._clock.now()) if self._enabled else set()
        for name in marked ^ self._nodes.emptying:
            self._nodes.set_emptying(name, name in marked)

    async def read(self) -> None:
        if not self._enabled:
            return
        await self._reader.refresh()
        if (stored := self._reader.stored) != self._decoded:
            self._decoded = stored
            try:
                self._state = state_format.decode(stored and stored.get("data"))[0]
            except UnreadableState as error:  # The leader reports it. The marks that we have will run out.
                log.debug(f"cannot read which nodes are being emptied: {error}")
        self.show(self._state)
