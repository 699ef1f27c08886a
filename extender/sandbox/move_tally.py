"""Counts the demo's moves from outside, by what happens to the pods."""

from collections import Counter
from typing import Self

from extender.sandbox import objects
from extender.sandbox.api import Object
from extender.sandbox.mirror import Mirror


class MoveTally:
    """For the length of a `with`, counts an app's pods that leave, and the fewest replicas that were Ready then."""

    def __init__(self, pods: Mirror, app: str, replicas: int) -> None:
        self._pods, self._app, self._replicas = pods, app, replicas
        self._moved: set[str] = set()
        self._fewest_ready = replicas

    def __enter__(self) -> Self:
        self._pods.listeners.append(self._on_pod)
        return self

    def __exit__(self, *_: object) -> None:
        self._pods.listeners.remove(self._on_pod)

    def __str__(self) -> str:
        return f"{len(self._moved)} moves; at least {self._fewest_ready} of {self._replicas} replicas were Ready"

    def ready(self) -> Counter[str]:
        """The app's Ready pods, by node."""
        pods = (pod for pod in self._pods.objects.values() if objects.app_of(pod) == self._app)
        return Counter(filter(None, map(objects.node_of, filter(objects.is_ready, pods))))

    def _on_pod(self, _: str, pod: Object) -> None:
        if objects.app_of(pod) == self._app and not objects.is_live(pod):
            self._moved.add(pod["metadata"]["uid"])
            self._fewest_ready = min(self._fewest_ready, self.ready().total())
