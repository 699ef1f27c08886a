"""Reads YAML documents, and the `items` of a list one at a time.

Values are built from the parser's events, since PyYAML's own loaders hold a whole document, recurse without limit, and
let aliases multiply a few lines into gigabytes.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from extender.saved.text import CHUNK, MAX_OBJECT, OBJECT_TOO_LARGE, Text, Unreadable

MAX_DEPTH = 200
MAX_VALUES = 1_000_000  # In one object, with its aliases spelt out.
MAX_ALIASED = 5_000_000  # Values that aliases stand for, in the whole file.
_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# The API has only text in these, so `status: True` and `version: 2` in a file written by hand mean the text.
_TEXT_FIELDS = frozenset({"name", "namespace", "uid", "nodeName", "status", "key", "value", "values"})
_TEXT_MAPS = frozenset({"labels", "annotations", "matchLabels", "nodeSelector", "data"})
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")


class YamlStream:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # Each value, with its size and its height.
        self._values = self._aliased = self._anchored = self._characters = self._deepest = 0
        self._parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(self)

    def read(self, size: int = -1) -> str:
        """For the parser, which would otherwise take in a value of any length before we saw it."""
        piece = self._text.read()
        self._characters += len(piece)
        if self._characters > MAX_OBJECT + CHUNK:
            raise Unreadable(OBJECT_TOO_LARGE)
        return piece

    def pieces(self) -> Iterator[tuple[Any, Any]]:
        """`(item, the list's fields so far)` for each item, and `(None, its fields)` at the end of each document."""
        parser = self._parser
        try:
            parser.get_event()
            while not isinstance(parser.get_event(), yaml.StreamEndEvent):
                self._anchors, self._anchored, self._values, self._characters = {}, 0, 0, 0
                yield from self._document()
                parser.get_event()
        except yaml.YAMLError as error:  # Its text quotes the file, which may hold a secret.
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or getattr(error, "reason", "")
            raise Unreadable(f"is not valid YAML: {problem}" + (f" (line {mark.line + 1})" if mark else "")) from None

    def _document(self) -> Iterator[tuple[Any, Any]]:
        parser = self._parser
        fields: dict[str, Any] = {}
        if isinstance(parser.peek_event(), yaml.SequenceStartEvent):
            yield from self._items(fields)
        elif isinstance(parser.peek_event(), yaml.MappingStartEvent):
            parser.get_event()
            while not isinstance(parser.peek_event(), yaml.MappingEndEvent):
                key = self._key(1)
                if key == "items" and isinstance(parser.peek_event(), yaml.SequenceStartEvent):
                    yield from self._items(fields)
                elif key == "kind" and key in fields:
                    raise Unreadable("holds several objects with no `---` line between them")
                else:
                    fields[key] = self._value(1)
            parser.get_event()
        elif self._value(0) is None:
            return
        else:
            raise Unreadable("is neither JSON nor YAML objects; save it with `kubectl get -o json` or `-o yaml`")
        yield None, fields

    def _items(self, fields: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        fields["items"] = []
        self._parser.get_event()
        around = self._values, self._characters
        while not isinstance(self._parser.peek_event(), yaml.SequenceEndEvent):
            self._values = self._characters = 0
            item = self._value(1)
            yield [] if item is None else item, fields
        self._parser.get_event()
        self._values, self._characters = around

    def _key(self, depth: int) -> str:
        event = self._parser.peek_event()
        key = self._value(depth)
        if isinstance(key, dict | list):
            raise Unreadable(f"is not valid YAML for Kubernetes: a key is not text (line {event.start_mark.line + 1})")
        return str(getattr(event, "value", key))

    def _value(self, depth: int, field: str = "", *, text: bool = False) -> Any:
        parser, before = self._parser, self._values
        event = parser.get_event()
        self._values += 1
        if self._values > MAX_VALUES:
            raise Unreadable(f"holds an object with more than {MAX_VALUES:,} values, aliases included")
        if depth > MAX_DEPTH:
            raise Unreadable(_TOO_DEEP)
        deepest_outside = self._deepest
        self._deepest = depth
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._values += len(event.value) >> 6  # A long text weighs more, wherever an alias repeats it.
            value = _scalar(event.value, text) if event.implicit[0] else event.value
        elif isinstance(event, yaml.AliasEvent):
            value = self._alias(event, depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(parser.peek_event(), yaml.SequenceEndEvent):
                value.append(self._value(depth + 1, text=text))
            parser.get_event()
        else:
            value = self._mapping(depth + 1, of_text=field in _TEXT_MAPS)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = value, self._values - before, self._deepest - depth
            self._anchored += self._values - before
            if self._anchored > MAX_ALIASED:
                raise Unreadable(f"has anchors on more than {MAX_ALIASED:,} values for aliases to repeat")
        self._deepest = max(self._deepest, deepest_outside)
        return value

    def _mapping(self, depth: int, *, of_text: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(self._parser.peek_event(), yaml.MappingEndEvent):
            key = self._key(depth)
            value = self._value(depth, key, text=of_text or key in _TEXT_FIELDS)
            if key != "<<":
                mapping[key] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if isinstance(merged, dict):
                    mapping = merged | mapping
        self._parser.get_event()
        return mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise Unreadable(f"is not valid YAML: an alias is circular or unknown (line {event.start_mark.line + 1})")
        value, size, height = self._anchors[event.anchor]
        self._deepest = depth + height
        if self._deepest > MAX_DEPTH:
            raise Unreadable(_TOO_DEEP)
        self._values += size
        self._aliased += size
        if self._values > MAX_VALUES or self._aliased > MAX_ALIASED:
            raise Unreadable(f"has aliases that expand to too many values ({MAX_VALUES:,} an object at most)")
        return value


def _scalar(source: str, text: bool) -> Any:
    """Times and decimals stay text, as they are in the API's JSON."""
    if not text and _INTEGER.fullmatch(source):
        return int(source)
    value = _WORDS.get(source.lower(), source) if len(source) < 6 else source
    return source if text and value is not None else value
