"""How loaded a node would be with one more pod, by the arithmetic of kube-scheduler's LeastAllocated score."""

from extender.model.pods import Pod
from extender.state.cluster import Cluster
from extender.state.nodes import Entry, NodeGroup, NodeInfo, Size

# The mean of the shares of CPU and memory in use, the number of pods, and the node's name. Lower comes first, so the
# two figures are negative in a group that packs.
Load = tuple[float, int, str]


class NodeLoad:
    """For one pod, which counts once on the node that it is on already."""

    __slots__ = ("_held", "_spec")

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self._spec, self._held = pod.shape.spec, cluster.pods.get(pod.uid)

    def of(self, info: NodeInfo) -> Load:
        weight, pods, name = info.entry
        sign = -1 if info.group.packs else 1
        if (held := self._held) and held.node == name:
            scored = held.shape.spec.scored
            weight, pods = weight - sign * info.size.weigh(scored.cpu, scored.memory), pods - sign
        return self._at(info.size, (weight, pods, name), sign)

    def by_size(self, group: NodeGroup) -> list[tuple[Load, list[Entry]]]:
        """The group's nodes of each size, with the load of the first of them. The lowest comes first."""
        sign = -1 if group.packs else 1
        return sorted([(self._at(size, order[0], sign), order) for size, order in group.by_size.items()])

    def _at(self, size: Size, entry: Entry, sign: int) -> Load:
        (cpu, memory), (weight, pods, name), scored = size, entry, self._spec.scored
        return (weight + sign * (scored.cpu * memory + scored.memory * cpu)) / (2 * cpu * memory), pods, name

    def overfills(self, info: NodeInfo) -> bool:
        """Whether the pod fits by requests, but not once each container without a request counts for something."""
        spec, room = self._spec, info.node.allocatable
        cpu, memory = info.scored_cpu + spec.scored.cpu, info.scored_memory + spec.scored.memory
        if cpu <= room.cpu and memory <= room.memory:
            return False
        asked_cpu, asked_memory = info.cpu + spec.requests.cpu, info.memory + spec.requests.memory
        if (held := self._held) and held.node == info.node.name:
            old = held.shape.spec
            cpu, memory = cpu - old.scored.cpu, memory - old.scored.memory
            asked_cpu, asked_memory = asked_cpu - old.requests.cpu, asked_memory - old.requests.memory
        return asked_cpu <= room.cpu < cpu or asked_memory <= room.memory < memory
