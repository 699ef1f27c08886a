"""The fleet's objects as they are now, and the latest changes to them, by resource version."""

import asyncio
from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from bench.synthetic import objects
from bench.synthetic.fleet import Fleet, Replica
from bench.synthetic.objects import Stored
from bench.synthetic.pods import pod_json
from extender.model import kinds

Item = Replica | Stored
_KEPT = 100_000


class Change(NamedTuple):
    version: int
    verb: bytes
    item: Item

    def line(self) -> bytes:
        return b'{"type":"%s","object":%s}\n' % (self.verb, json_of(self.item, self.version))


def json_of(item: Item, version: int) -> bytes:
    return pod_json(item, version) if isinstance(item, Replica) else item.json(version)


class Log:
    """One kind."""

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.changes: list[Change] = []
        self.forgotten_up_to = 0
        self.grown = asyncio.Event()

    def since(self, version: int, limit: int) -> list[Change]:
        start = bisect_right(self.changes, version, key=lambda change: change.version)
        return self.changes[start : start + limit]


class History:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.version = 1
        self.logs = {kind.plural: Log() for kind in kinds.FOR_MOVING}
        self.events: Counter[str] = Counter()
        items: list[Item] = [*objects.everything(fleet), *fleet.pods()]
        for item in items:
            plural, key = _address(item)
            self.logs[plural].items[key] = item
            json_of(item, 1)  # Prepares its form now, so that the first list is as quick as the next.

    def put(self, item: Item) -> None:
        plural, key = _address(item)
        items = self.logs[plural].items
        self._record(plural, b"MODIFIED" if key in items else b"ADDED", item)
        items[key] = item
        if isinstance(item, Replica):
            self.fleet.put(item)

    def remove(self, item: Item) -> None:
        plural, key = _address(item)
        self._record(plural, b"DELETED", self.logs[plural].items.pop(key))
        if isinstance(item, Replica):
            self.fleet.remove(item)

    def compact(self, plural: str) -> None:
        """Every watch of this kind ends with a 410."""
        self.version += 1
        self.logs[plural].forgotten_up_to = self.version
        self.logs[plural].grown.set()

    def _record(self, plural: str, verb: bytes, item: Item) -> None:
        log = self.logs[plural]
        self.version += 1
        self.events[plural] += 1
        log.changes.append(Change(self.version, verb, item))
        if len(log.changes) > 2 * _KEPT:
            log.forgotten_up_to = max(log.forgotten_up_to, log.changes[_KEPT - 1].version)
            del log.changes[:_KEPT]
        log.grown.set()


def _address(item: Item) -> tuple[str, str]:
    if isinstance(item, Replica):
        return "pods", f"{item.workload.namespace}/{item.name}"
    return item.kind.plural, item.key
