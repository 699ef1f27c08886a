"""A scheduler that filters by CPU, taints and node selector, and leaves the choice to Evenkeel whenever that answers.

Placeholders alone have affinities, and any other pod preempts them.
"""

from collections import Counter

from extender.model.nodes import parse_node
from extender.sandbox.objects import app_of, is_live, name_of, node_of
from extender.sandbox.scaling.packing import Packing
from extender.sandbox.scaling.records import read_pod

_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def cpu_of(pod):
    cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    return int(cpu[:-1]) if cpu.endswith("m") else round(1000 * float(cpu))


def is_placeholder(pod):
    return pod["spec"].get("priority", 0) < 0


class Scheduler:
    """`ask(pod, nodes)` gives the extender's winner, or None."""

    def __init__(self, world, ask):
        self.refused = set()  # Nodes that it keeps pods off for a reason that Evenkeel cannot see.
        self._world, self.ask, self._queued = world, ask, False
        world.watch("Node", lambda old, new: self.wake())
        world.watch("Pod", lambda old, new: (old and new) or self.wake())

    def wake(self):
        if not self._queued:
            self._queued = True
            self._world.later(self._world.rng.uniform(0.05, 0.3), self._schedule)

    def _schedule(self):
        self._queued = False
        world = self._world
        for pod in sorted((pod for pod in world.all("Pod") if not node_of(pod) and is_live(pod)), key=is_placeholder):
            if winner := self._place_placeholder(pod) if is_placeholder(pod) else self._place(pod):
                world.patch(pod, {"spec": {"nodeName": winner}, "status": {"conditions": None}})
            else:
                world.patch(pod, {"status": {"conditions": [_UNSCHEDULABLE]}})

    def _place(self, pod):
        if not (room := self._feasible(pod)):
            for name in list(self._feasible(pod, preempting=True))[:1]:
                victims = [each for each in self._world.pods_on(name) if is_placeholder(each) and cpu_of(each)]
                while not (room := self._feasible(pod)):
                    self._world.delete(victims.pop())
        siblings = Counter(map(node_of, self._world.pods_of(app_of(pod))))
        return room and (self.ask(pod, list(room)) or min(room, key=lambda name: (siblings[name], -room[name])))

    def _place_placeholder(self, pod):
        world, room = self._world, self._feasible(pod)
        if not room:
            return None
        packing = Packing(map(parse_node, world.all("Node")), map(read_pod, world.all("Pod")))
        host = packing.place(read_pod(pod), [packing.hosts[name] for name in sorted(room, key=room.get)[::-1]])
        return host and host.node.name

    def _feasible(self, pod, *, preempting=False):
        """The nodes that it fits on, and their free CPU. No pod tolerates a taint."""
        room, selector = {}, pod["spec"].get("nodeSelector", {}).items()
        for node in (node for node in self._world.all("Node") if selector <= node["metadata"]["labels"].items()):
            name, tainted = name_of(node), any(each["effect"] != "PreferNoSchedule" for each in node["spec"]["taints"])
            pods = (each for each in self._world.pods_on(name) if not (preempting and is_placeholder(each)))
            free = 1000 * float(node["status"]["allocatable"]["cpu"]) - sum(map(cpu_of, pods))
            if free >= cpu_of(pod) and not (tainted or node["spec"].get("unschedulable") or name in self.refused):
                room[name] = free
        return room
