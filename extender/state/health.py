"""A node's health, learnt from what happens to its pods. A node can say Ready and run nothing.

    well ---- the evidence against it reaches `ENOUGH` ----> suspect
    suspect -- a wait passes, twice as long each time -----> on trial: one pod of a burst may go there
    on trial - a pod is placed there ----------------------> suspect, until that pod starts
    either --- a later pod starts there, the evidence is explained, or the node recovers from other trouble ---> well

The evidence is read from the pods as they are, so every replica of Evenkeel and `explain` find the same. Only the
failures of pods that are gone, and the waits, are remembered. Times are seconds since the epoch.
"""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass

from extender.model.pods import Pod
from extender.model.setbacks import Symptom
from extender.state.blame import ENOUGH, Failure, total, weigh
from extender.state.cluster import Cluster
from extender.state.nodes import NodeInfo, Suspicion

# These three are in start timeouts.
_FIRST_WAIT, _LONGEST_WAIT = 5, 160
_REMEMBERED_FOR = 10  # The failure of a pod that is gone, unless its node is suspect.
_GONE_KEPT = 16  # On each node.
_TIMESTAMP_STEP = 1.0


@dataclass
class _Trials:
    """When a node that has been suspect may be tried again."""

    wait: int = _FIRST_WAIT  # In start timeouts.
    waiting_since: float | None = None  # None: from the next review.


class NodeHealth:
    """Sets the `suspicion` of the cluster's nodes, and calls `changed` with each node whose suspicion it changes."""

    def __init__(self, cluster: Cluster, changed: Callable[[str], None]) -> None:
        self.suspects: dict[str, Suspicion] = {}
        self._cluster, self._changed = cluster, changed
        self._failures: dict[str, Failure] = {}  # By pod UID.
        self._trials: dict[str, _Trials] = {}

    def observe(self, pod: Pod) -> None:
        """Takes note of a pod from the watch, also of one that the kubelet has rejected."""
        known = self._failures.get(pod.uid)
        if pod.terminating or self._lost_race(pod):
            self.forget(pod.uid)
        elif pod.setback and known:
            known.update(pod.setback)
        elif pod.setback:
            self._failures[pod.uid] = Failure.of(pod, pod.setback)
            if not pod.setback.started:
                self.placed_on(pod.node)
        # A pod that crashes again and again is Ready in between.
        elif known and not (known.symptom is Symptom.CRASHING and pod.ready_since is not None):
            del self._failures[pod.uid]
            if pod.node in self.suspects and known.seen_starting and _proves_node(pod):
                self._clear_before(known)

    def forget(self, uid: str) -> None:
        """The pod is gone. If it was overdue, its failure is remembered."""
        if known := self._failures.get(uid):
            known.present = False
            if not known.overdue:
                del self._failures[uid]

    def on_trial(self) -> list[str]:
        return [name for name, suspicion in self.suspects.items() if suspicion.on_trial]

    def placed_on(self, node: str) -> None:
        """A trial is for one pod, also in a burst."""
        if (suspicion := self.suspects.get(node)) and suspicion.on_trial:
            self._wait_longer(node)
            self._set(node, suspicion._replace(on_trial=False))

    def reset(self, node: str, now: float) -> None:
        """The node is new, gone or recovered, so what happened on it before tells nothing."""
        self._trials.pop(node, None)
        self._set(node, None)
        for uid, failure in list(self._failures.items()):
            if failure.node == node:
                failure.since, failure.overdue, failure.weight = now, False, 0
                if not failure.present:
                    del self._failures[uid]

    def review(self, now: float, start_timeout: float) -> Generator[None, None, None]:
        """Weighs the evidence again, in steps between which the cluster may change."""
        if not self._cluster.nodes.kinds.problems:
            self._failures.clear()
            return
        by_workload: dict[tuple[str, str], list[Failure]] = {}
        by_node: dict[str, list[Failure]] = {name: [] for name in self.suspects}
        gone: Counter[str] = Counter()
        for uid, failure in reversed(list(self._failures.items())):
            gone[failure.node] += not failure.present
            if self._has_lapsed(uid, failure, now, start_timeout) or (
                not failure.present and gone[failure.node] > _GONE_KEPT
            ):
                self._failures.pop(uid, None)
                continue
            if now - failure.since >= start_timeout + _TIMESTAMP_STEP and (pod := self._cluster.pods.get(uid)):
                failure.overdue = failure.overdue or pod.ready_since is None
            by_workload.setdefault(failure.workload, []).append(failure)
            by_node.setdefault(failure.node, []).append(failure)
            yield
        for workload, failures in by_workload.items():
            if any(failure.overdue for failure in failures):
                yield from weigh(self._cluster, workload, failures)
        for name, failures in by_node.items():
            info = self._cluster.node_infos.get(name)
            if info and not info.node.trouble:
                self._judge(info, failures, now, start_timeout)
            yield

    def _lost_race(self, pod: Pod) -> bool:
        """Whether the kubelet was right to reject the pod, because other pods had taken the room."""
        info = self._cluster.node_infos.get(pod.node)
        if info is None or pod.setback is None or pod.setback.symptom is not Symptom.REJECTED:
            return False
        room, needs = info.node.allocatable, pod.shape.spec.requests
        too_large = info.cpu + needs.cpu > room.cpu or info.memory + needs.memory > room.memory
        return too_large or len(info.pods) >= info.node.max_pods

    def _has_lapsed(self, uid: str, failure: Failure, now: float, start_timeout: float) -> bool:
        if not failure.present:
            if failure.node in self.suspects:
                return False
            info = self._cluster.node_infos.get(failure.node)  # A list shows again the pods that it rejected long ago.
            return failure.since < max(now - _REMEMBERED_FOR * start_timeout, info.node.changed_at if info else 0.0)
        pod = self._cluster.pods.get(uid)
        return pod is None or (pod.ready_since is not None and now - pod.ready_since >= start_timeout)

    def _judge(self, info: NodeInfo, failures: list[Failure], now: float, start_timeout: float) -> None:
        name = info.node.name
        if total(failures) >= ENOUGH:
            # Where pods fail some time after their start, only one that has lasted shows that the node is well.
            started, lasted = _latest_start(info, now), _latest_start(info, now - start_timeout)
            for failure in failures:
                proof = lasted if failure.started else started
                failure.cleared = failure.cleared or proof > failure.since
        if total(failures) < ENOUGH:
            self._set(name, None)
            return
        if name in self._trials and name not in self.suspects:
            self._wait_longer(name)
        trials = self._trials.setdefault(name, _Trials())
        # While such a pod is there, it shows when the node is well again, and no other has to be risked.
        testing = any(map(_tests_node, failures))
        if testing or trials.waiting_since is None:
            trials.waiting_since = now
        on_trial = now - trials.waiting_since >= trials.wait * start_timeout
        before = self.suspects.get(name)
        self._set(name, Suspicion(before.reason if before else _reason(failures), on_trial))

    def _clear_before(self, started: Failure) -> None:
        """A pod has started on a suspect node. If it did so late, the node has got well since all the others failed."""
        for failure in self._failures.values():
            if failure.node == started.node and not failure.started:
                earlier = failure.since < started.since or (started.overdue and not failure.present)
                failure.cleared = failure.cleared or earlier

    def _wait_longer(self, node: str) -> None:
        self._trials[node] = _Trials(min(2 * self._trials[node].wait, _LONGEST_WAIT))

    def _set(self, name: str, suspicion: Suspicion | None) -> None:
        if suspicion == self.suspects.get(name):
            return
        if suspicion:
            self.suspects[name] = suspicion
        else:
            del self.suspects[name]
        if info := self._cluster.node_infos.get(name):
            self._cluster.put_node(info.node, suspicion)
        self._changed(name)


def _tests_node(failure: Failure) -> bool:
    surely_stuck = failure.witnessed and failure.symptom is Symptom.NOT_STARTED
    return failure.present and failure.seen_starting and (surely_stuck or not failure.overdue)


def _proves_node(pod: Pod) -> bool:
    """A pod on the host's network can run where no other does."""
    return pod.runs_well and not pod.shape.spec.host_network


def _latest_start(info: NodeInfo, ready_by: float) -> float:
    """When the youngest pod that has run well on the node since `ready_by` was created."""
    proofs = (pod for pod in info.pods if _proves_node(pod) and (pod.ready_since or 0.0) <= ready_by)
    return max((pod.created for pod in proofs), default=float("-inf"))


def _reason(failures: list[Failure]) -> str:
    blaming = [failure for failure in failures if failure.weight and not failure.cleared]
    worst = max(blaming, key=lambda failure: failure.weight)
    return f"its pods {worst.symptom.value}, {worst.pod} for one"
