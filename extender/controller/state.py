"""Keeps the ledger in our ConfigMap. Each write is conditional, so a deposed leader's is refused."""

from extender.controller.api import Api
from extender.errors import ApiError
from extender.model import kinds
from extender.model.fields import BadObject, Json
from extender.planning import state as ledger
from extender.planning.state import CONFIG_MAP, RebalancerState
from extender.settings import Settings


class StateConfigMap:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.ledger = RebalancerState()
        self.loaded = False
        self.stored: Json | None = None
        self._api, self._settings = api, settings.for_plans

    @property
    def version(self) -> str:
        return self.stored["metadata"]["resourceVersion"] if self.stored else ""

    async def load(self) -> None:
        """Raises `BadObject` for a ConfigMap that we cannot read. That may be a newer release's, so it is kept."""
        self.loaded = False
        self.stored = await self._api.get(kinds.CONFIG_MAP, self._api.namespace, CONFIG_MAP)
        data = self.stored and self.stored.get("data")
        try:
            self.ledger = ledger.decode(data)[0] if data else RebalancerState()
        except BadObject as error:
            where = f"{self._api.namespace}/{CONFIG_MAP}"
            raise BadObject(f"cannot read the ConfigMap {where}: {error}; delete it to start afresh") from None
        self.loaded = True

    async def save(self) -> None:
        data = ledger.encode(self.ledger, self._settings)
        if self.stored is None or self.stored.get("data") != data:
            try:
                self.stored = await self._api.write_config_map(CONFIG_MAP, data, self.stored)
            except ApiError:
                self.loaded = False  # What is stored is the truth, and it may or may not hold this change.
                raise
