"""A shape's pods counted by topology domain. A tally is made when first asked for, and then kept up by event."""

from extender.model.nodes import Node
from extender.model.pods import Pod
from extender.state.nodes import NodeTest

KEPT_FOR_A_SHAPE = 16


class Tally:
    """Counts by the value of one node label, on the nodes that have it and pass the test."""

    __slots__ = ("_key", "_test", "live", "terminating")

    def __init__(self, key: str, test: NodeTest | None) -> None:
        self._key, self._test = key, test
        self.live: dict[str, int] = {}
        self.terminating: dict[str, int] = {}

    def domain(self, node: Node) -> str | None:
        return node.labels.get(self._key) if self._test is None or self._test.matches(node) else None

    def count(self, node: Node, pod: Pod, change: int) -> None:
        if (domain := self.domain(node)) is not None:
            bump(self.terminating if pod.terminating else self.live, domain, change)


def bump(counts: dict[str, int], key: str, change: int) -> None:
    """A count of zero is not kept."""
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]
