"""Reads JSON documents, and the `items` of a list one at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from extender.saved.text import MAX_OBJECT, OBJECT_TOO_LARGE, Text, Unreadable

_SPACE = re.compile(r"\s*")


def _decimal(source: str) -> float:
    """Tools that hold every number as a float write `"replicas": 3.0`."""
    number = float(source)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


_DECODER = json.JSONDecoder(parse_float=_decimal)  # Unlike orjson, it can say where a value ends.


class JsonStream:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._buffer, self._at, self._lines_before = "", 0, 0
        self._passed = 0  # Characters before the buffer.
        self._start = 0  # Where the document began, not counting its items.

    def pieces(self) -> Iterator[tuple[Any, Any]]:
        """`(item, the list's fields so far)` for each item, and `(None, its fields)` at the end of each document."""
        while start := self._peek():
            fields: dict[str, Any] = {}
            self._start = self._position
            if start == "[":
                yield from self._items(fields)
            else:
                for _ in self._members("{", "}"):
                    if self._peek() != '"':
                        raise self._error("expected a name in double quotes")
                    key = self._value()
                    self._expect(":")
                    if key == "items" and self._peek() == "[":
                        yield from self._items(fields)
                    else:
                        fields[key] = self._value()
                    if self._position - self._start > MAX_OBJECT:
                        raise Unreadable(OBJECT_TOO_LARGE)
            yield None, fields

    @property
    def _position(self) -> int:
        return self._passed + self._at

    def _items(self, fields: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        fields["items"], before = [], self._position
        for _ in self._members("[", "]"):
            item = self._value()
            yield [] if item is None else item, fields
        self._start += self._position - before

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                # A number that ends with the buffer may go on in the next piece.
                if end < len(self._buffer) - 2 or not self._fill():
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                unfinished = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if not (unfinished and self._fill()):
                    self._at = error.pos
                    raise self._error("it ends too early" if unfinished else error.msg.lower()) from None
            except RecursionError:
                raise Unreadable("is nested too deeply") from None
            except ValueError:
                raise self._error("a number is too long") from None

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def _expect(self, token: str) -> None:
        if (found := self._peek()) != token:
            raise self._error(f"expected {token!r}" if found else "it ends too early")
        self._at += 1

    def _fill(self) -> bool:
        if len(self._buffer) - self._at > MAX_OBJECT:
            raise Unreadable(OBJECT_TOO_LARGE)
        if piece := self._text.read():
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._passed += self._at
            self._buffer, self._at = self._buffer[self._at :] + piece, 0
        return bool(piece)

    def _error(self, problem: str) -> Unreadable:
        line = self._lines_before + self._buffer.count("\n", 0, self._at) + 1
        return Unreadable(f"is not valid JSON: {problem} (line {line})")
