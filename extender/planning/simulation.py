"""Changes to a cluster that can be taken back."""

from collections.abc import Iterable, Iterator

from extender.model.pods import Pod
from extender.planning.state import InFlightMove
from extender.state.cluster import Cluster


class Simulation:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._originals: dict[str, Pod | None] = {}

    def put(self, pod: Pod) -> None:
        self._originals.setdefault(pod.uid, self._cluster.pods.get(pod.uid))
        self._cluster.put_pod(pod)

    def remove(self, uid: str) -> None:
        self._originals.setdefault(uid, self._cluster.pods.get(uid))
        self._cluster.remove_pod(uid)

    def land(self, flights: Iterable[InFlightMove]) -> None:
        """Count each replacement that is not bound yet on its target, so that no other move takes its room."""
        for flight in flights:
            replicas = self._cluster.replicas_of(flight.owner_uid)
            old = self._cluster.pods.get(flight.pod_uid)
            new = [pod for pod in replicas if flight.is_new(pod)]
            if old and not old.terminating and not old.shape.rules.surge_record:
                self.put(old._replace(terminating=True))  # The watch has yet to show what we did.
            if any(pod.node for pod in new):
                continue
            if new:
                self.put(new[0].on(flight.target))
            elif model := old or next(iter(replicas), None):
                self.put(Pod(f"replacement of {flight.pod_uid}", flight.pod, flight.target, model.shape))

    def undo(self) -> Iterator[None]:
        """In steps, like everything that can take long."""
        while self._originals:
            uid, original = self._originals.popitem()
            if original is None:
                self._cluster.remove_pod(uid)
            else:
                self._cluster.put_pod(original)
            yield
