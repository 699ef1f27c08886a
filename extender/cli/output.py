"""Printing text that came from a cluster or a file."""

import json
from collections.abc import Iterable, Sequence

from extender.text import printable


def say(line: str = "") -> None:
    print(printable(line))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2).replace("\x7f", "\\u007f"))
