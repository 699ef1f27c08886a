"""The `data` of our ConfigMap."""

import msgspec

from extender.model.fields import Json
from extender.planning.state import RebalancerState

CONFIG_MAP = "evenkeel-state"
FORMAT = "1"
_ALWAYS_THERE: Json = {key: {} for key in ("flights", "backoffs", "misses", "moves", "emptied")}  # For release 0.1.


class UnreadableState(Exception):
    """The ConfigMap is damaged, or from a newer release."""


class _Versioned(msgspec.Struct):
    format: str


class _Data(msgspec.Struct):
    settings: str
    state: str


def encode(state: RebalancerState, settings: dict[str, str]) -> dict[str, str]:
    parts = {"settings": settings, "state": _ALWAYS_THERE | msgspec.to_builtins(state)}
    return {"format": FORMAT} | {key: msgspec.json.encode(value).decode() for key, value in parts.items()}


def decode(data: object) -> tuple[RebalancerState, dict[str, str]]:
    """The state, and the settings that were published beside it."""
    if not data:  # As when someone has made the ConfigMap by hand, to carry a pause.
        return RebalancerState(), {}
    try:
        if (found := msgspec.convert(data, _Versioned).format) != FORMAT:
            raise UnreadableState(f"it has format {found[:20]!r}, and this release reads format {FORMAT}")
        parts = msgspec.convert(data, _Data)
        state = msgspec.json.decode(parts.state, type=RebalancerState)
        return state, msgspec.json.decode(parts.settings, type=dict[str, str])
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UnreadableState(str(error)[:200]) from None
