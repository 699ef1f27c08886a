"""Keeps new pods off the nodes that we are emptying, on every replica. The scheduler may be calling any of them."""

import logging

from extender.clock import Clock
from extender.controller import state_format
from extender.controller.api import Api
from extender.controller.state_format import CONFIG_MAP, UnreadableState
from extender.errors import ApiError
from extender.model import kinds
from extender.planning.state import RebalancerState
from extender.state.nodes import NodeIndex

log = logging.getLogger(__name__)

_READ_EVERY = 1.0
SPREADS_IN = 2 * _READ_EVERY  # How long a new mark may take to reach the other replicas.


class Marks:
    """The marks on the nodes that the verbs rank. The leader shows its own; the others read them from our ConfigMap."""

    def __init__(self, api: Api, nodes: NodeIndex, clock: Clock, *, enabled: bool) -> None:
        self._api, self._nodes, self._clock, self._enabled = api, nodes, clock, enabled
        self._state, self._version, self._read_at = RebalancerState(), "", float("-inf")

    def show(self, state: RebalancerState) -> None:
        self._state = state
        marked = state.marked(self._clock.now()) if self._enabled else set()
        for name in marked ^ self._nodes.emptying:
            self._nodes.set_emptying(name, name in marked)

    async def read(self) -> None:
        if not self._enabled or self._clock.monotonic() - self._read_at < _READ_EVERY:
            return
        self._read_at = self._clock.monotonic()
        try:
            stored = await self._api.get(kinds.CONFIG_MAP, self._api.namespace, CONFIG_MAP)
            if stored is None:
                self._state, self._version = RebalancerState(), ""
            elif stored["metadata"]["resourceVersion"] != self._version:
                self._version = stored["metadata"]["resourceVersion"]
                self._state = state_format.decode(stored.get("data"))[0]
        except (ApiError, UnreadableState) as error:  # The leader reports these. The marks that we have will run out.
            log.debug(f"cannot read which nodes are being emptied: {error}")
        self.show(self._state)
