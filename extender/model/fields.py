"""Reading fields of decoded JSON, which may hold anything."""

import functools
import sys
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

import msgspec

from extender.model.kinds import CONTROLLERS

Json = dict[str, Any]
EMPTY: Json = {}  # Stands in for an absent object. Never written to.
_P = ParamSpec("_P")
_T = TypeVar("_T")
_H = TypeVar("_H", bound=Hashable)


class BadObject(ValueError):
    """An object that is not what the Kubernetes API promises."""


class Owner(NamedTuple):
    """A reference to an object, usually the controller of a pod."""

    kind: str
    name: str
    uid: str


def parser(parse: Callable[_P, _T]) -> Callable[_P, _T]:
    """Let a parser index its input freely: whatever a wrong shape raises becomes `BadObject`."""

    @functools.wraps(parse)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return parse(*args, **kwargs)
        except KeyError as error:
            raise BadObject(f"the field {error} is missing") from error
        except (ValueError, msgspec.DecodeError) as error:
            raise BadObject(str(error)[:200]) from error
        except (TypeError, AttributeError, LookupError, ArithmeticError, RecursionError) as error:
            raise BadObject(f"a field has the wrong type ({str(error)[:200]})") from error

    return guarded


def text(value: object) -> str:
    """A string that many objects repeat, kept once. Absent is empty."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise ValueError(f"expected a string, got {type(value).__name__}")
    return sys.intern(value)


def integer(value: object, default: int = 0) -> int:
    if value is None:
        return default
    if not isinstance(value, int) or abs(value) >= 2**63:
        raise ValueError(f"expected a 64-bit integer, got {type(value).__name__}")
    return value


def text_map(value: Json | None) -> dict[str, str]:
    return {text(key): text(item) for key, item in (value or EMPTY).items()}


def timestamp(value: str | None) -> float:
    """Seconds since the epoch. Absent is the distant past."""
    if not value:
        return 0.0
    moment = datetime.fromisoformat(value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def micro_time(seconds: float) -> str:
    """Leases and Events accept exactly six fractional digits."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def identity(meta: Json) -> str:
    """The UID. Objects written by hand may lack one, and then the name has to do."""
    uid = meta.get("uid") or f"{meta.get('namespace') or 'default'}/{meta['name']}"
    if not isinstance(uid, str):
        raise ValueError("metadata.uid is not a string")
    return uid


def namespace_of(meta: Json) -> str:
    return text(meta.get("namespace")) or "default"


def controller_of(meta: Json) -> Owner | None:
    for ref in meta.get("ownerReferences") or ():
        if ref.get("controller"):
            name, kind, group = text(ref.get("name")), ref.get("kind"), text(ref.get("apiVersion")).rpartition("/")[0]
            if kind in CONTROLLERS and group not in ("", "apps", "extensions"):
                kind = f"{kind}.{group}"  # A namesake, such as OpenKruise's StatefulSet.
            return Owner(text(kind), name, text(ref.get("uid")) or f"{namespace_of(meta)}/{name}")
    return None


@functools.lru_cache(maxsize=1024, typed=True)
def _first_equal(value: Hashable) -> Hashable:
    return value


def shared(value: _H) -> _H:
    """An equal value that was seen recently, so that thousands of workloads hold one copy of it."""
    return cast(_H, _first_equal(value))
