"""A scheduler that filters by CPU and taints, and leaves the choice to Evenkeel whenever that answers."""

from collections import Counter

from extender.sandbox.objects import app_of, is_live, name_of, node_of


def cpu_of(pod):
    return float(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


class Scheduler:
    """`ask(pod, nodes)` gives the extender's winner, or None."""

    def __init__(self, world, ask):
        self.refused = set()  # Nodes that it keeps pods off for a reason that Evenkeel cannot see.
        self._world, self._ask, self._queued = world, ask, False
        world.watch("Node", lambda old, new: self.wake())
        world.watch("Pod", lambda old, new: (old and new) or self.wake())

    def wake(self):
        if not self._queued:
            self._queued = True
            self._world.later(self._world.rng.uniform(0.05, 0.3), self._schedule)

    def _schedule(self):
        self._queued = False
        for pod in self._world.all("Pod"):
            if not node_of(pod) and is_live(pod) and (room := self._feasible(pod)):
                siblings = Counter(map(node_of, self._world.pods_of(app_of(pod))))
                winner = self._ask(pod, list(room)) or min(room, key=lambda name: (siblings[name], -room[name]))
                self._world.patch(pod, {"spec": {"nodeName": winner}})

    def _feasible(self, pod):
        """The nodes that it fits on, and their free CPU. No pod tolerates a taint."""
        room = {}
        for node in self._world.all("Node"):
            name, tainted = name_of(node), any(each["effect"] != "PreferNoSchedule" for each in node["spec"]["taints"])
            free = float(node["status"]["allocatable"]["cpu"]) - sum(map(cpu_of, self._world.pods_on(name)))
            if free >= cpu_of(pod) and not (tainted or node["spec"].get("unschedulable") or name in self.refused):
                room[name] = free
        return room
