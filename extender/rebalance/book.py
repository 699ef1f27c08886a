"""Keeps the ledger in our ConfigMap. Each write is conditional, so a deposed leader's is refused."""

from extender.errors import ApiError
from extender.model import kinds
from extender.model.fields import BadObject, Json
from extender.rebalance import ledger
from extender.rebalance.api import Api
from extender.rebalance.ledger import CONFIG_MAP, Ledger
from extender.settings import Settings


class Book:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.ledger = Ledger()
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
            self.ledger = ledger.decode(data)[0] if data else Ledger()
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
