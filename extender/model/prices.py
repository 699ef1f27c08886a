"""Hourly prices as users give them: on a node, or in a CSV file that a spreadsheet has saved."""

import csv
import io
import json
import re
from collections.abc import Iterator

ON_DEMAND, SPOT, RESERVED = "on-demand", "spot", "reserved"
PriceTable = dict[tuple[str, str], float]  # By instance type in lower case, and capacity type.

_CAPACITY_TYPES = {
    **dict.fromkeys(("ondemand", "regular", "standard"), ON_DEMAND),
    **dict.fromkeys(("spot", "preemptible"), SPOT),
    "reserved": RESERVED,
}
_COLUMNS = ("instance type", "capacity type", "hourly price")
_HEADINGS = (r"instance|machine", r"capacity", r"price|cost")
_CURRENCY = r"(?:[$€£¥\ufffd]|US\$|USD|EUR|GBP)?"  # A Windows code page's € or £ is decoded as U+FFFD.
_AMOUNT = re.compile(rf"{_CURRENCY}\s*([0-9]{{0,9}}[.,]?[0-9]{{1,20}}(?:[eE][-+]?[0-9]{{1,2}})?)\s*{_CURRENCY}")


def parse_price(source: str) -> float:
    if not (match := _AMOUNT.fullmatch(source.strip())):
        raise ValueError(f"{source[:40]!r} is not a price such as 0.096")
    return float(match[1].replace(",", "."))


def capacity_type(word: str) -> str | None:
    return _CAPACITY_TYPES.get(re.sub(r"[\W_]", "", word.lower()))


def parse_price_table(data: bytes) -> PriceTable:
    """Raises `ValueError` with the line and the cause."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("it is a workbook; save it as CSV")
    table: PriceTable = {}
    columns, width = None, len(_COLUMNS)
    for line, cells in _rows(data.decode(json.detect_encoding(data), errors="replace")):
        if columns is None:
            columns = [0, 1, 2]
            if not any(_AMOUNT.fullmatch(cell) or capacity_type(cell) for cell in cells):
                columns, width = _named_columns(cells) or columns, max(width, len(cells))
                continue
        try:
            key, price = _entry(cells, columns, width)
            if table.setdefault(key, price) != price:
                raise ValueError(f"{key[0]} as {key[1]} already has the price {table[key]:g}")
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    if not table:
        raise ValueError("it holds no prices")
    return table


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that say something, without the empty cells at their ends."""
    lines = ["" if re.match(r'"?(#|sep=)', line) else line for line in io.StringIO(text, newline=None)]
    first = next((line for line in lines if line.strip()), "")
    reader = csv.reader(lines, delimiter=max("\t;,", key=first.count), skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


def _named_columns(header: list[str]) -> list[int] | None:
    found = [[at for at, cell in enumerate(header) if re.search(word, cell, re.IGNORECASE)] for word in _HEADINGS]
    columns = [places[0] for places in found if len(places) == 1]
    return columns if len(set(columns)) == len(_COLUMNS) else None


def _entry(cells: list[str], columns: list[int], width: int) -> tuple[tuple[str, str], float]:
    if len(cells) > width:
        raise ValueError(f"it has {len(cells)} cells, not {width}; a price with a decimal comma needs quotes")
    for name, at in zip(_COLUMNS, columns, strict=True):
        if at >= len(cells) or not cells[at]:
            raise ValueError(f"the {name} is missing")
    instance, capacity, price = (cells[at] for at in columns)
    if not (known := capacity_type(capacity)):
        raise ValueError(f"the capacity type {capacity[:40]!r} is not {ON_DEMAND}, {SPOT} or {RESERVED}")
    return (instance.lower(), known), parse_price(price)
