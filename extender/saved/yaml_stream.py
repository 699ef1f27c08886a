"""Reads YAML documents, and the `items` of a list one at a time.

Values are built from the parser's events, since PyYAML's own loaders hold a whole document, recurse without limit, and
let aliases multiply a few lines into gigabytes.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from extender.saved.text import MAX_DEPTH, MAX_OBJECT, Text, Unreadable

MAX_VALUES = 1_000_000  # In one object, with its aliases spelt out.
MAX_ALIASED = 5_000_000  # Values that aliases stand for, in the whole file.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")


class YamlStream:
    def __init__(self, text: Text) -> None:
        self._parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = self._aliased = self._anchored = self._start = 0

    def pieces(self) -> Iterator[tuple[Any, Any]]:
        """`(item, the list's fields so far)` for each item, and `(None, its fields)` at the end of each document."""
        parser = self._parser
        try:
            parser.get_event()
            while not isinstance(parser.get_event(), yaml.StreamEndEvent):
                self._anchors, self._anchored = {}, 0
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
            self._begin_object(parser.get_event())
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
        while not isinstance(self._parser.peek_event(), yaml.SequenceEndEvent):
            self._begin_object(self._parser.peek_event())
            item = self._value(1)
            yield [] if item is None else item, fields
        self._begin_object(self._parser.get_event())

    def _begin_object(self, event: Any) -> None:
        self._values, self._start = 0, event.start_mark.index

    def _key(self, depth: int) -> str:
        event = self._parser.peek_event()
        key = self._value(depth)
        if isinstance(key, dict | list):
            raise Unreadable(f"is not valid YAML for Kubernetes: a key is not text (line {event.start_mark.line + 1})")
        return str(getattr(event, "value", key))

    def _value(self, depth: int) -> Any:
        parser, before = self._parser, self._values
        event = parser.get_event()
        self._values += 1
        if self._values > MAX_VALUES or event.end_mark.index - self._start > MAX_OBJECT:
            raise Unreadable(
                f"holds an object with over {MAX_VALUES:,} values or {MAX_OBJECT >> 20} MiB, aliases included"
            )
        if depth > MAX_DEPTH:
            raise Unreadable(f"is nested more than {MAX_DEPTH} deep")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._values += len(event.value) >> 6  # A long text weighs more, wherever an alias repeats it.
            value = _scalar(event.value) if event.implicit[0] else event.value
        elif isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(parser.peek_event(), yaml.SequenceEndEvent):
                value.append(self._value(depth + 1))
            parser.get_event()
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
            self._anchored += self._values - before
            if self._anchored > MAX_ALIASED:
                raise Unreadable(f"has anchors on more than {MAX_ALIASED:,} values for aliases to repeat")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(self._parser.peek_event(), yaml.MappingEndEvent):
            key, value = self._key(depth), self._value(depth)
            if key != "<<":
                mapping[key] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if isinstance(merged, dict):
                    mapping = merged | mapping
        self._parser.get_event()
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise Unreadable(f"is not valid YAML: an alias is circular or unknown (line {event.start_mark.line + 1})")
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._values > MAX_VALUES or self._aliased > MAX_ALIASED:
            raise Unreadable(f"has aliases that expand to too many values ({MAX_VALUES:,} an object at most)")
        return value


def _scalar(source: str) -> Any:
    """Times and decimals stay text, as they are in the API's JSON."""
    if _INTEGER.fullmatch(source):
        return int(source)
    return _WORDS.get(source.lower(), source) if len(source) < 6 else source
