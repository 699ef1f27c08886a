"""The kubelets: they start and stop pods, and have the faults that a node can have."""

import asyncio
import math
from dataclasses import dataclass

from extender.sandbox import objects
from extender.sandbox.objects import condition_of, is_live, name_of, node_of
from tests.simulation.world import uid_of

_PRESSURE_TAINT = objects.taint("node.kubernetes.io/memory-pressure")
_HOUSEKEEPING = 20.0


@dataclass(frozen=True)
class Fault:
    """What is wrong with a node. Containers that were running before it began are not affected."""

    starts_nothing: bool = False
    crashes_after: float | None = None  # Seconds of being Ready, each time.
    memory_for: float = math.inf  # With more pods than this, it is under memory pressure,
    pressure_after: float = 60.0  # once they have been there this long,
    sheds_pods: bool = False  # and then it may evict those too many by itself.


WELL = Fault()


class Kubelets:
    def __init__(self, world):
        self.faults = {}  # By node.
        self.doomed = {}  # By pod UID: how long after becoming Ready its container will crash.
        self.start_up = 0.0  # What every container takes beyond a few seconds.
        self.was_faulty = set()  # The nodes on which pods may have failed.
        self._world, self._running, self._watching_memory = world, {}, {}
        world.watch("Pod", self._on_pod)

    def set_fault(self, node, fault):
        self.faults[node] = fault
        if fault.starts_nothing or fault.crashes_after:
            self.was_faulty.add(node)
        if watching := self._watching_memory.pop(node, None):
            watching.cancel()
        if fault.memory_for < math.inf:
            self._watching_memory[node] = self._world.spawn(self._watch_memory(node, fault))
        else:
            self._set_pressure(node, False)

    def crash(self, pod):
        """Once, for a reason of its own."""
        if pod["status"]["phase"] == "Running":
            self._running[uid_of(pod)].cancel()
            self._running[uid_of(pod)] = self._world.spawn(self._run(pod, crashed=True))

    def _on_pod(self, old, new):
        world, pod = self._world, new or old
        if new and is_live(new):
            if node_of(new) and uid_of(new) not in self._running:
                self._running[uid_of(new)] = world.spawn(self._run(new))
        elif is_live(old):
            if running := self._running.pop(uid_of(pod), None):
                running.cancel()
            if new:
                world.later(world.rng.uniform(1, 15) if running else 0, world.delete, pod)

    async def _run(self, pod, *, crashed=False):
        restarts = pod["status"]["containerStatuses"][0]["restartCount"] if crashed else 0
        if not crashed:
            self._report(pod, "ContainerCreating", restarts)
            await asyncio.sleep(self.start_up + self._world.rng.uniform(2, 15))
            while self.faults.get(node_of(pod), WELL).starts_nothing:
                await asyncio.sleep(60)
        while True:
            if crashed:
                self._report(pod, "CrashLoopBackOff", restarts)
                await asyncio.sleep(min(10 * 2**restarts, 300))
                restarts += 1
            lasts = self.doomed[uid_of(pod)] = self.faults.get(node_of(pod), WELL).crashes_after
            self._report(pod, None, restarts)
            if lasts is None:
                return
            await asyncio.sleep(lasts)
            crashed = True

    def _report(self, pod, waiting, restarts):
        state = {"waiting": {"reason": waiting}} if waiting else {"running": {}}
        status = {
            "phase": "Pending" if waiting == "ContainerCreating" else "Running",
            "conditions": [
                {"type": "Ready", "status": str(not waiting), "lastTransitionTime": self._world.timestamp()}
            ],
            "containerStatuses": [{"name": "app", "state": state, "restartCount": restarts}],
        }
        self._world.patch(pod, {"status": status})

    async def _watch_memory(self, node, fault):
        over_for = 0.0
        while True:
            await asyncio.sleep(_HOUSEKEEPING)
            pods = list(filter(is_live, self._world.pods_on(node)))
            over_for = over_for + _HOUSEKEEPING if len(pods) > fault.memory_for else 0.0
            self._set_pressure(node, over_for >= fault.pressure_after)
            if fault.sheds_pods and over_for >= fault.pressure_after:
                for pod in pods[fault.memory_for :]:
                    self._world.terminate(pod)

    def _set_pressure(self, name, pressed):
        node = self._world.get("Node", name)
        if node is None or under_pressure(node) == pressed:
            return
        changed = {"type": "MemoryPressure", "status": str(pressed), "lastTransitionTime": self._world.timestamp()}
        conditions = [changed if each["type"] == changed["type"] else each for each in node["status"]["conditions"]]
        taints = [taint for taint in node["spec"]["taints"] if taint != _PRESSURE_TAINT] + [_PRESSURE_TAINT] * pressed
        self._world.patch(node, {"spec": {"taints": taints}, "status": {"conditions": conditions}})


def under_pressure(node):
    return condition_of(node, "MemoryPressure")["status"] == "True"


def register_node(world, name, cpu, **options):
    """Nodes whose names start with `s` are spot."""
    return register(world, objects.node(name, cpu, cheap=name.startswith("s"), **options))


def register(world, node):
    for condition in node["status"]["conditions"]:
        condition["lastTransitionTime"] = world.timestamp()
    return name_of(world.create(node))
