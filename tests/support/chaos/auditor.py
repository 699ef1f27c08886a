"""Holds every eviction to the promises as it happens, from the pod watch and the requests that Evenkeel sends."""

from collections import Counter, defaultdict
from time import monotonic

from extender.sandbox.objects import app_of, condition_of, is_ready, name_of
from tests.support.surges import is_released


class Auditor:
    """`sizes` has each workload's desired replicas, under a name like `web-3`. `violations` should stay empty."""

    def __init__(self, mirror, proxy, max_moves):
        self.sizes = {}
        self.violations = []
        self.evictions = Counter()
        self._proxy, self._max_moves = proxy, max_moves
        self._ready = defaultdict(set)
        self._accidents = defaultdict(list)  # When a replica stopped being Ready for a reason other than an eviction.
        self._evicted = set()
        self._short = set()  # Workloads that have had no new Ready replica since an eviction.
        mirror.listeners.append(self._on_pod)

    def forget_workloads(self):
        for table in (self.sizes, self._ready, self._accidents, self._evicted, self._short):
            table.clear()

    def _on_pod(self, change, pod):
        uid, app = pod["metadata"]["uid"], app_of(pod)
        if app not in self.sizes:
            return
        evicted = condition_of(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"
        if change != "DELETED" and is_ready(pod):
            if uid not in self._ready[app]:
                self._ready[app].add(uid)
                self._short.discard(app)
        elif uid in self._ready[app]:
            self._ready[app].remove(uid)
            if not evicted:
                self._accidents[app].append(monotonic())
        if evicted and "deletionTimestamp" in pod["metadata"] and uid not in self._evicted:
            self._evicted.add(uid)
            self._evaluator(pod, app)

    def _evaluator(self, pod, app):
        name, size, ready = name_of(pod), self.sizes[app], len(self._ready[app])
        # Nobody can allow for an accident that comes after their last look.
        unforeseeable = sum(at > self._proxy.checked_at[name] for at in self._accidents[app])
        if ready + unforeseeable < (size if is_released(pod) else size - 1):
            self.violations.append(f"evicting {name} left {ready} of {size} replicas Ready")
        self.evictions[app] += 1
        if self.evictions[app] > 2 * size:
            self.violations.append(f"{app} has {size} replicas and was moved {self.evictions[app]} times")
        if not is_released(pod):
            self._short.add(app)
        if len(self._short) > self._max_moves:
            self.violations.append(f"more than {self._max_moves} moves are in flight: {sorted(self._short)}")
