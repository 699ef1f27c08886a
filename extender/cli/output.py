"""Printing text that came from a cluster or a file."""

import json
import sys
from collections.abc import Container, Iterable, Sequence
from time import monotonic

from extender.text import printable


class Progress:
    """Silent for a quick read, and then a line now and then on standard error."""

    def __init__(self) -> None:
        self._due = monotonic() + 1

    def __call__(self, message: str) -> None:
        if monotonic() > self._due:
            self._due = monotonic() + 2
            print(printable(message), file=sys.stderr, flush=True)

    def reading(self, name: str, size: int) -> None:
        self(f"Reading {name}: {size >> 20:,} MiB")


def say(line: str = "") -> None:
    print(printable(line))


def listing(items: Iterable[str], separator: str = ", ") -> None:
    """As many to a line as fit, and none cut in two."""
    line = ""
    for item in items:
        if line and len(line) + len(item) > 108:
            say(f"  {line}".rstrip())
            line = ""
        line += item + separator
    say(f"  {line.removesuffix(separator)}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Container[int] = ()) -> None:
    """The columns in `numbers` are aligned on the right."""
    cells = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[at]) if at in numbers else cell.ljust(widths[at]) for at, cell in enumerate(row))
        print(f"  {'  '.join(padded)}".rstrip())


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2).replace("\x7f", "\\u007f"))
