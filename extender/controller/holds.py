"""Controllers that sit out for a while after the API server has refused a move, so that they hold up nobody."""

from typing import NamedTuple

from extender.errors import ApiError

_LONGEST = 300.0


class _Hold(NamedTuple):
    until: float
    length: float
    message: str


class Holds:
    """The controllers that sit out. Each hold is twice as long as that controller's last."""

    def __init__(self, first: float) -> None:
        self._first = max(1.0, first)
        self._holds: dict[str, _Hold] = {}

    def current(self, now: float) -> dict[str, str]:
        """The refusals, by controller."""
        self._holds = {uid: hold for uid, hold in self._holds.items() if now < hold.until + 2 * _LONGEST}
        return {uid: hold.message for uid, hold in self._holds.items() if now < hold.until}

    def add(self, owner_uid: str, error: ApiError, now: float) -> None:
        before = self._holds.get(owner_uid)
        length = min(2 * before.length if before else self._first, _LONGEST)
        self._holds[owner_uid] = _Hold(now + max(length, error.retry_after), length, str(error))

    def lift(self, owner_uid: str) -> None:
        self._holds.pop(owner_uid, None)
