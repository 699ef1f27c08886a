"""Decodes a page of a list one object at a time.

Decoding a whole page of pods is one call of 30 ms or more, which nothing can interrupt. It also takes twice as long as
decoding them singly, because the decoded page does not fit in the processor's cache.
"""

from collections.abc import Iterator
from typing import Any

import orjson

_ITEMS = b'"items":['
_BETWEEN = b'},{"metadata":'


def envelope(page: bytes) -> Any:
    """The page without its items, or None unless it is laid out as the API server does it: metadata, then items."""
    try:
        head = orjson.loads(page[: page.index(_ITEMS)] + _ITEMS + b"]}")
    except ValueError:
        return None
    return head if "metadata" in head and "items" in head else None


def items(page: bytes) -> Iterator[Any]:
    """For a page that has an `envelope`. Raises ValueError at the first object that it cannot tell from the next.

    What looks like the gap between two objects may lie inside one. The piece before it is then not valid JSON.
    """
    view, start = memoryview(page), page.index(_ITEMS) + len(_ITEMS)
    while (gap := page.find(_BETWEEN, start)) >= 0:
        yield orjson.loads(view[start : gap + 1])
        start = gap + 2
    yield from orjson.loads(b"{" + _ITEMS + page[start:])["items"]
