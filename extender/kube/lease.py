"""Our Lease, which picks the replica that moves pods, and the scheduler's, which shows that it is alive.

Another process's clock cannot be trusted, so a Lease expires by ours, counted from when we last saw it change.
The library's own elector has no request timeout and goes on leading when a renewal hangs.
"""

import asyncio
import logging
import math
from contextlib import suppress
from time import monotonic, time

from extender import metrics
from extender.errors import ApiError
from extender.kube.client import Client
from extender.model.fields import EMPTY, Json, micro_time, timestamp
from extender.model.kinds import LEASE
from extender.once import Once

log = logging.getLogger(__name__)

NAME = "evenkeel-rebalancer"
UNDO_HOLDER = "evenkeel-undo"
_CONFLICTS_AT_MOST = 5


class _Sighting:
    """What a Lease said when we last looked, and since when it has said so."""

    def __init__(self) -> None:
        self.spec: Json = EMPTY
        self.since = monotonic()

    def update(self, lease: Json | None) -> None:
        spec = (lease or EMPTY).get("spec") or EMPTY
        if spec != self.spec:
            self.spec, self.since = spec, monotonic()

    @property
    def holder(self) -> str:
        return self.spec.get("holderIdentity") or ""

    @property
    def held(self) -> bool:
        return bool(self.holder) and monotonic() - self.since < (self.spec.get("leaseDurationSeconds") or 0)


class Elector:
    """Competes for our Lease, and says whether this replica leads."""

    def __init__(self, client: Client, namespace: str, identity: str, duration: float) -> None:
        self.term = 0
        self._client, self._namespace, self._identity, self._duration = client, namespace, identity, duration
        self._retry = duration * 2 / 15
        self._seen = _Sighting()
        self._lease: Json | None = None
        self._safe_until = 0.0
        self._announced = False
        self._complaints = Once()
        metrics.LEADER.set_function(lambda: self.leading)

    @property
    def holder(self) -> str:
        """Who leads, if another does."""
        return self._seen.holder if self._seen.held and self._seen.holder != self._identity else ""

    @property
    def leading(self) -> bool:
        return monotonic() < self._safe_until

    async def run(self) -> None:
        try:
            while True:
                await self._attempt()
                await asyncio.sleep(self._retry)
        finally:
            await self._release()

    async def _attempt(self) -> None:
        was_leading, started = self.leading, monotonic()
        try:
            if not was_leading:
                self._lease = await self._client.find(LEASE.path(self._namespace, NAME), timeout=self._duration / 3)
                self._seen.update(self._lease)
                self.term += self._seen.holder != self._identity
            if self._seen.holder == self._identity or not self._seen.held:
                await self._write(self._identity, self._duration)
                # Counted from before the request, and short of the time at which another may take over.
                self._safe_until = started + self._duration * 2 / 3
            self._complaints.forget_before()
        except ApiError as error:
            self._safe_until = 0.0
            if error.status != 409 and self._complaints.is_news(error.status):
                log.warning(f"cannot hold the Lease {self._namespace}/{NAME}, so no pod is moved from here: {error}")
        if self.leading != self._announced:  # Leadership can also run out between two attempts.
            self._announced = self.leading
            log.info("leading" if self.leading else "no longer leading", extra={"identity": self._identity})

    async def _release(self) -> None:
        was_leading, self._safe_until = self.leading, 0.0
        if was_leading:
            with suppress(ApiError):
                # A renewal that was cut short may have been stored all the same.
                self._lease = await self._client.find(LEASE.path(self._namespace, NAME), timeout=2)
                self._seen.update(self._lease)
                if self._seen.holder == self._identity:
                    await self._write("", 1)

    async def _write(self, holder: str, duration: float) -> None:
        self._lease = await _write(self._client, self._namespace, self._lease, holder, duration, self._duration / 3)
        self._seen.update(self._lease)


class SchedulerLease:
    """Watches the scheduler's Lease."""

    def __init__(self, client: Client, reference: str) -> None:
        self._client, self._reference = client, reference
        self._seen = _Sighting()
        self._problem: str | None = "it has not been read yet"
        self.is_read = False  # Whether the API server answered when we last asked.
        metrics.SCHEDULER_HAS_LEADER.set_function(lambda: self.stale_reason() is None)
        metrics.REGISTRY.register(metrics.SCHEDULER_HAS_LEADER)

    @property
    def holder(self) -> str:
        return self._seen.holder

    def stale_reason(self) -> str | None:
        if self._problem or not self._seen.held:
            return f"the scheduler's Lease {self._reference} is stale: {self._problem or 'nobody renews it'}"
        return None

    async def run(self) -> None:
        first = True
        while True:
            try:
                lease = await self._client.find(LEASE.path(*self._reference.split("/")))
                self._seen.update(lease)
                if first and lease:  # With no change seen yet, the holder's own clock is all there is to go by.
                    self._seen.since -= _age(lease)
                first, self._problem = False, None if lease else "it does not exist"
                self.is_read = True
            except ApiError as error:
                self._problem, self.is_read = str(error), False
            await asyncio.sleep(1)


async def suspend_leader(client: Client, namespace: str, seconds: float) -> bool:
    """Takes the Lease from a live leader, and waits for that leader to notice. Returns whether there was one."""
    attempts = 0
    while True:
        lease = await client.find(LEASE.path(namespace, NAME))
        spec = (lease or EMPTY).get("spec") or EMPTY
        duration = spec.get("leaseDurationSeconds") or 0
        if lease is None or not spec.get("holderIdentity"):
            return False
        a_renewal = min(duration, 60) / 5
        if _age(lease) > duration:  # Or our clock is ahead of the holder's.
            await asyncio.sleep(a_renewal)
            before, lease = lease, await client.find(LEASE.path(namespace, NAME))
            if lease in (None, before):
                return False
        try:
            await _write(client, namespace, lease, UNDO_HOLDER, seconds, 10.0)
            if spec["holderIdentity"] != UNDO_HOLDER:
                await asyncio.sleep(a_renewal)
            return True
        except ApiError as error:
            if error.status != 409 or (attempts := attempts + 1) == _CONFLICTS_AT_MOST:
                raise


def _age(lease: Json) -> float:
    return max(0.0, time() - timestamp((lease.get("spec") or EMPTY).get("renewTime")))


async def _write(
    client: Client, namespace: str, over: Json | None, holder: str, duration: float, timeout: float
) -> Json:
    before, now = (over or EMPTY).get("spec") or EMPTY, micro_time(time())
    spec = {**before, "holderIdentity": holder, "leaseDurationSeconds": math.ceil(duration), "renewTime": now}
    if holder and holder != before.get("holderIdentity"):
        spec |= {"acquireTime": now, "leaseTransitions": before.get("leaseTransitions", -1) + 1}
    if over is not None:
        return await client.call("PUT", LEASE.path(namespace, NAME), over | {"spec": spec}, timeout=timeout)
    body = {"apiVersion": LEASE.api_version, "kind": "Lease", "metadata": {"name": NAME}, "spec": spec}
    return await client.call("POST", LEASE.path(namespace), body, timeout=timeout)
