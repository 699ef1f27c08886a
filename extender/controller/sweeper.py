"""Puts back the pods that a surge released and that no move covers any longer."""

import logging
from collections.abc import Container
from contextlib import suppress
from time import monotonic

from extender import metrics
from extender.controller.api import Api
from extender.controller.undo import close_surge, edit_pod
from extender.errors import ApiError
from extender.model.fields import BadObject, Owner
from extender.planning import surge
from extender.state.cluster import Cluster

log = logging.getLogger(__name__)

_RETRY_AFTER = 2.0


class Sweeper:
    def __init__(self, api: Api, cluster: Cluster) -> None:
        self._api, self._cluster = api, cluster
        self._failed_at: dict[str, float] = {}

    def busy_owners(self) -> set[str]:
        """The ReplicaSets that have a released pod."""
        owners = set()
        for pod in self._cluster.released.values():
            with suppress(BadObject):
                if not pod.terminating and pod.shape.owner is None:
                    owners.add(surge.parse_record(pod.shape.rules.surge_record).owner_uid)
        return owners

    async def sweep(self, covered: Container[str] = ()) -> None:
        self._failed_at = {uid: at for uid, at in self._failed_at.items() if uid in self._cluster.released}
        for pod in list(self._cluster.released.values()):
            resting = monotonic() - self._failed_at.get(pod.uid, float("-inf")) < _RETRY_AFTER
            if pod.uid in covered or pod.terminating or pod.shape.owner or resting:
                continue
            try:
                surge.parse_record(pod.shape.rules.surge_record)
                undone = await edit_pod(self._api, pod.shape.namespace, pod.name, pod.uid, close_surge)
            except (ApiError, BadObject) as error:
                if pod.uid not in self._failed_at:
                    log.error(f"cannot undo a surge move; try `evenkeel undo`: {error}", extra={"pod": pod.key})
                self._failed_at[pod.uid] = monotonic()
                continue
            if undone:
                metrics.MOVES.labels("undone").inc()
                log.info("move undone", extra={"pod": pod.key})
                about = Owner("Pod", pod.name, pod.uid)
                self._api.event(pod.shape.namespace, about, "MoveUndone", f"{pod.name} is back in its ReplicaSet")
