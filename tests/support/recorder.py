"""Records what happens to pods, from every event of the watch, so that no brief dip is missed."""

import time
from collections import defaultdict
from typing import NamedTuple

from extender.sandbox import until
from extender.sandbox.api import path_of
from extender.sandbox.objects import app_of, condition_of, is_ready, name_of, node_of


class Departure(NamedTuple):
    pod: str
    app: str
    node: str | None
    at: float


class Recorder:
    """`evictions` went through the Eviction API; `deletions` are all other departures. Workloads go by `app` label."""

    def __init__(self, api, mirror):
        self.evictions = []
        self.deletions = []
        self._api = api
        self._mirror = mirror
        self._ready = defaultdict(set)
        self._lows = defaultdict(list)
        self._departed = set()
        self._gone = set()
        mirror.listeners.append(self._on_pod)

    def evicted(self, app):
        return [eviction for eviction in self.evictions if eviction.app == app]

    def fewest_ready(self, app):
        """The lowest that the count of Ready replicas has dropped to; today's count if it never dropped."""
        return min([len(self._ready[app]), *self._lows[app]])

    async def reset(self):
        """Forgets what happened so far, such as the test's own deletions."""
        await self.catch_up()
        self.evictions.clear()
        self.deletions.clear()
        self._lows.clear()

    async def catch_up(self):
        """Returns once all that happened before this call is on record."""
        listing = await self._api.request("GET", path_of("pods", namespace=None))
        listed = {pod["metadata"]["uid"]: _version(pod) for pod in listing["items"]}

        def caught_up():
            seen = {uid: _version(pod) for uid, pod in self._mirror.objects.items()}
            changes = all(uid in self._gone or seen.get(uid, 0) >= version for uid, version in listed.items())
            deletions = all(uid in listed or version > _version(listing) for uid, version in seen.items())
            return changes and deletions

        await until(caught_up, "the recorder's watch to catch up", interval=0.01)

    def _on_pod(self, change, pod):
        uid, app = pod["metadata"]["uid"], app_of(pod)
        if change == "DELETED":
            self._gone.add(uid)
        if change != "DELETED" and is_ready(pod):
            self._ready[app].add(uid)
        elif uid in self._ready[app]:
            self._ready[app].remove(uid)
            self._lows[app].append(len(self._ready[app]))
        if (change == "DELETED" or "deletionTimestamp" in pod["metadata"]) and uid not in self._departed:
            self._departed.add(uid)
            evicted = condition_of(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"
            departure = Departure(name_of(pod), app, node_of(pod), time.monotonic())
            (self.evictions if evicted else self.deletions).append(departure)


def _version(obj):
    return int(obj["metadata"]["resourceVersion"])
