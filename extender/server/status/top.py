"""The first few of many items. `heapq.nsmallest` would do, if it could be paused."""

from bisect import insort
from operator import itemgetter
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class Top(Generic[_T]):
    def __init__(self, size: int) -> None:
        self.offered = 0
        self._size = size
        self._entries: list[tuple[Any, _T]] = []

    def offer(self, key: Any, item: _T) -> None:
        self.offered += 1
        if len(self._entries) < self._size or key < self._entries[-1][0]:
            insort(self._entries, (key, item), key=itemgetter(0))
            del self._entries[self._size :]

    def items(self) -> list[_T]:
        """Lowest key first."""
        return [item for _, item in self._entries]
