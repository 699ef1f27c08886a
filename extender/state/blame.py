"""How much a pod's failure counts against its node.

The best evidence is a *witness*: a replica of the same revision, no older than the pod, that runs well on another node.
An older replica says less, because its Secret or its image may have been deleted since it started.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from extender.model.pods import REVISION_HASH, Pod
from extender.model.setbacks import Setback, Symptom
from extender.state.cluster import Cluster

ENOUGH = 6  # To make a node suspect.
_SAME_BURST = 2.0  # Seconds by which a witness may be the older.


class _Weight(NamedTuple):
    each_pod: int
    each_workload: int  # At most, on one node.


class _Weights(NamedTuple):
    with_witness: _Weight
    with_older_replica: _Weight
    alone: _Weight


_NONE = _Weight(0, 0)
_WEIGHTS = {
    Symptom.NOT_STARTED: _Weights(_Weight(6, 6), _Weight(3, 3), _Weight(2, 2)),
    Symptom.NOT_MOUNTED: _Weights(_Weight(3, 3), _Weight(2, 2), _Weight(2, 2)),  # But see `total`.
    Symptom.WAITING: _Weights(_Weight(3, 3), _NONE, _NONE),
    Symptom.CRASHING: _Weights(_Weight(3, 6), _Weight(2, 2), _NONE),
    # One rejection can be a race with a pod that is just leaving.
    Symptom.REJECTED: _Weights(_Weight(2, 6), _Weight(2, 6), _Weight(2, 6)),
}


@dataclass(slots=True)
class Failure:
    """A pod that does not run, or did not."""

    pod: str
    namespace: str
    workload: tuple[str, str]  # The UID of its controller or its own, and the revision if a controller has several.
    node: str
    created: float
    symptom: Symptom
    since: float
    started: bool
    present: bool  # The pod is still on the node, and may yet start.
    overdue: bool
    seen_starting: bool  # It is a new pod, and not one that had run there and failed a probe.
    weight: int = 0
    witnessed: bool = False
    cleared: bool = False  # A later pod has started on the node.

    @classmethod
    def of(cls, pod: Pod, setback: Setback) -> Self:
        rejected = setback.symptom is Symptom.REJECTED
        where = pod.key, pod.shape.namespace, _workload_of(pod), pod.node
        return cls(
            *where, pod.created, *setback, present=not rejected, overdue=rejected, seen_starting=not setback.started
        )

    def update(self, setback: Setback) -> None:
        self.symptom, self.started = setback.symptom, setback.started
        if setback.symptom is Symptom.REJECTED:
            self.present, self.overdue = False, True


def weigh(cluster: Cluster, workload: tuple[str, str], failures: list[Failure]) -> Iterator[None]:
    """Sets the weight of each failure of one workload, in steps."""
    youngest: dict[str, float] = {}  # By node, the latest creation of a replica that runs well there.
    for pod in cluster.replicas_of(workload[0]):
        if pod.runs_well and _workload_of(pod) == workload:
            youngest[pod.node] = max(pod.created, youngest.get(pod.node, pod.created))
        yield
    latest = max(youngest.values(), default=float("-inf"))
    # We send a workload to the cheap pools ourselves, and all of those nodes may share one fault. Elsewhere, failing on
    # several nodes is the workload's own doing.
    node_infos = [
        info for info in map(cluster.node_infos.get, {f.node for f in failures}) if info and not info.node.trouble
    ]
    fails_anywhere = len(node_infos) > 1 and any(info.group.on_demand for info in node_infos)

    spent: Counter[str] = Counter()
    for failure in failures:
        weights, born = _WEIGHTS[failure.symptom], failure.created - _SAME_BURST
        runs_here = failure.symptom is not Symptom.REJECTED and youngest.get(failure.node, float("-inf")) >= born
        # A witness that has finished or been deleted still counts, unless the workload now fails elsewhere too.
        failure.witnessed = (latest >= born or (failure.witnessed and len(node_infos) == 1)) and not runs_here
        if failure.witnessed:
            weight = weights.with_witness
        elif runs_here or fails_anywhere:
            weight = _NONE
        else:
            weight = weights.with_older_replica if youngest.keys() - {failure.node} else weights.alone
        counts = failure.overdue and not failure.cleared
        failure.weight = max(0, min(weight.each_pod, weight.each_workload - spent[failure.node])) if counts else 0
        spent[failure.node] += failure.weight
        yield


def total(failures: list[Failure]) -> int:
    """The evidence against one node. One missing Secret can hold up a whole namespace, which so counts only once."""
    weight, by_namespace = 0, dict[str, int]()
    for failure in failures:
        if failure.cleared:
            continue
        if failure.symptom is Symptom.NOT_MOUNTED and not failure.witnessed:
            by_namespace[failure.namespace] = max(failure.weight, by_namespace.get(failure.namespace, 0))
        else:
            weight += failure.weight
    return weight + sum(by_namespace.values())


def _workload_of(pod: Pod) -> tuple[str, str]:
    return pod.shape.owner.uid if pod.shape.owner else pod.uid, pod.shape.labels.get(REVISION_HASH, "")
