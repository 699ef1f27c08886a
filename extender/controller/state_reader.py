"""Our ConfigMap as every replica may know it: read about once a second, and never written."""

import logging

from extender.clock import Clock
from extender.controller.api import Api
from extender.controller.state_format import CONFIG_MAP
from extender.errors import ApiError
from extender.model import kinds
from extender.model.fields import Json

log = logging.getLogger(__name__)

READ_EVERY = 1.0


class StateReader:
    """Reads the ConfigMap `evenkeel-state`, for a replica that does not lead."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self.stored: Json | None = None  # As last read.
        self._api, self._clock, self._read_at = api, clock, float("-inf")

    async def refresh(self) -> None:
        """Unless it has just been read."""
        if self._clock.monotonic() - self._read_at < READ_EVERY:
            return
        self._read_at = self._clock.monotonic()
        try:
            self.stored = await self._api.get(kinds.CONFIG_MAP, self._api.namespace, CONFIG_MAP)
        except ApiError as error:  # The leader reports it.
            log.debug(f"cannot read our ConfigMap: {error}")
