"""Reads YAML documents, and the `items` of a list one at a time."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from extender.model.fields import Json
from extender.saved.text import NoObjects, TextStream, Unreadable

MAX_VALUES = 1_000_000  # In one object, with its aliases spelt out.
MAX_ALIASED = 5_000_000  # Values that aliases stand for or anchors keep, in the whole file.
_NULL, _BOOL, _INT, _MERGE, _STR = (f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "merge", "str"))
# The API has only text in these, so `status: True` and `version: 2` in a file written by hand mean the text.
_TEXT_FIELDS = frozenset({"name", "namespace", "namespaces", "uid", "nodeName", "status", "key", "value", "values"})
_TEXT_MAPS = frozenset({"labels", "annotations", "matchLabels", "nodeSelector", "data"})


class _Loader(Composer, SafeConstructor, Resolver):
    """PyYAML's safe loader, a value at a time, for what JSON can hold and with a bound on what aliases expand to."""

    bool_values = SafeConstructor.bool_values | {"y": True, "n": False}  # As kubectl has them.

    def __init__(self, text: TextStream) -> None:
        for base in (Composer, SafeConstructor, Resolver):
            base.__init__(self)
        parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self._text = text
        self._sizes: dict[yaml.Node, int] = {}  # Of the nodes with an anchor.
        self._values = self._aliased = 0

    def value(self) -> Any:
        self._values = 0
        return self.construct_document(self.compose_node(None, None))

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        before, is_alias = self._values, isinstance(event, yaml.AliasEvent)
        if not is_alias:
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be set again. PyYAML does not.
        node: Any = super().compose_node(parent, index)
        if node.tag not in (_STR, _NULL, _BOOL, _INT, _MERGE):  # Times and decimals stay text, as in the API's JSON.
            node.tag = {"scalar": _STR, "sequence": self.DEFAULT_SEQUENCE_TAG}.get(node.id, self.DEFAULT_MAPPING_TAG)
        if node.id == "mapping":
            for key, value in node.value:
                _keep_text(key, value)
        if is_alias:
            if node not in self._sizes:
                raise Unreadable(f"is not valid YAML: an alias is circular (line {event.start_mark.line + 1})")
            self._values += self._sizes[node]
        else:
            self._values += 1 + (len(node.value) >> 6)  # A long text weighs more, wherever an alias repeats it.
        if event.anchor:
            self._sizes[node] = self._values - before
            self._aliased += self._values - before
        if self._values > MAX_VALUES or self._aliased > MAX_ALIASED:
            raise Unreadable(f"has objects or aliases that expand to too many values ({MAX_VALUES:,} an object)")
        return node

    def document(self) -> Iterator[tuple[Any, Json]]:
        fields: Json = {}
        self.anchors, self._sizes, self._text.object_size = {}, {}, 0
        if self.check_event(yaml.SequenceStartEvent):
            yield from self._items(fields)
        elif self.check_event(yaml.MappingStartEvent):
            self.get_event()
            while not self.check_event(yaml.MappingEndEvent):
                key = self.compose_node(None, None)
                if key.value == "items" and self.check_event(yaml.SequenceStartEvent):
                    yield from self._items(fields)
                elif key.value == "kind" and "kind" in fields:
                    raise Unreadable("holds several objects with no `---` line between them")
                else:
                    _keep_text(key, value := self.compose_node(None, None))
                    fields |= self.construct_document(yaml.MappingNode(self.DEFAULT_MAPPING_TAG, [(key, value)]))
            self.get_event()
        elif self.value() is None:
            return
        else:
            raise NoObjects("is neither JSON nor YAML objects; save it with `kubectl get -o json` or `-o yaml`")
        self._values = 0
        yield None, fields

    def _items(self, fields: Json) -> Iterator[tuple[Any, Json]]:
        fields["items"] = []
        self.get_event()
        while not self.check_event(yaml.SequenceEndEvent):
            item, self._text.object_size = self.value(), 0
            yield [] if item is None else item, fields
        self.get_event()


_Loader.add_constructor(_MERGE, _Loader.construct_yaml_str)  # type: ignore[type-var]  # A `<<` that is not a key.
_Loader.add_implicit_resolver(_BOOL, re.compile("^[yYnN]$"), list("yYnN"))


def _keep_text(key: Any, value: Any) -> None:
    texts = [key]
    if key.id == "scalar" and key.value in (_TEXT_MAPS if value.id == "mapping" else _TEXT_FIELDS):
        if value.id == "mapping":
            texts += [entry for _, entry in value.value]
        else:
            texts += value.value if value.id == "sequence" else [value]
    for node in texts:
        if node.tag in (_BOOL, _INT) or (node is key and node.tag == _NULL):
            node.tag = _STR


def pieces(text: TextStream) -> Iterator[tuple[Any, Json]]:
    """`(item, the list's fields so far)` for each item, and `(None, its fields)` at the end of each document."""
    try:
        loader = _Loader(text)
        loader.get_event()
        while not isinstance(loader.get_event(), yaml.StreamEndEvent):
            yield from loader.document()
            loader.get_event()
    except yaml.YAMLError as error:  # Its text quotes the file, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise Unreadable(f"is not valid YAML: {problem}" + (f" (line {mark.line + 1})" if mark else "")) from None
    except (ValueError, LookupError):  # PyYAML leaves these to `int` and to its table of truth values.
        raise Unreadable(f"is not valid YAML: a number or a truth value is malformed ({text.place})") from None
