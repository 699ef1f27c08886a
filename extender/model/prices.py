"""Hourly prices as users give them: on a node, or in a CSV file that a spreadsheet has saved."""

import csv
import io
import json
import re

ON_DEMAND, SPOT, RESERVED = "on-demand", "spot", "reserved"
PriceTable = dict[tuple[str, str], float]  # By instance type in lower case, and capacity type.

_CAPACITY_TYPES = {
    **dict.fromkeys(("ondemand", "regular", "standard"), ON_DEMAND),
    **dict.fromkeys(("spot", "preemptible"), SPOT),
    "reserved": RESERVED,
}
_COLUMNS = ("instance type", "capacity type", "hourly price")
# For each column, the headings that it may have, the surest first.
_HEADINGS = (
    (r"(instance|machine).?type", r"instance|machine"),
    (r"capacity.?type", r"capacity|purchas|lifecycle"),
    (r"^(?=.*(price|cost|rate))(?=.*(hour|\bhr?\b))", r"price", r"cost", r"hour|\bhr?\b"),
)
_LONGER_THAN_AN_HOUR = re.compile(r"month|year|annual|week|daily|\b(day|mo|yr)\b", re.IGNORECASE)
_COMMA_IN_DOUBT = re.compile(r"(?<![0-9])[1-9][0-9]{0,2},[0-9]{3}(?![0-9])")
_Row = tuple[int, list[str]]  # Its line, and its cells.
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
    rows, columns, width = _below_headings(_rows(data.decode(json.detect_encoding(data), errors="replace")))
    has_points = any("." in cell for _, cells in rows for cell in cells[columns[2] : columns[2] + 1])
    table: PriceTable = {}
    for line, cells in rows:
        try:
            key, price = _entry(cells, columns, width)
            if has_points and _COMMA_IN_DOUBT.search(written := cells[columns[2]]):
                raise ValueError(f"the comma in {written!r} may mark thousands; use a point, as the other prices do")
            if table.setdefault(key, price) != price:
                raise ValueError(f"{key[0][:40]} as {key[1]} already has the price {table[key]:g}")
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    if not table:
        raise ValueError("it holds no prices")
    return table


def _rows(text: str) -> list[_Row]:
    """The rows that say something, without empty columns and without the empty cells at their ends."""
    lines = ["" if re.match(r'"?(#(?!"?[,;\t])|sep=)', line) else line for line in io.StringIO(text, newline=None)]
    # A title may hold any of these, but only the delimiter splits every row twice.
    delimiter = max("\t;,", key=lambda mark: sum(min(2, line.count(mark)) for line in lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None
    used = {at for _, cells in rows for at, cell in enumerate(cells) if cell}
    for _, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
    return [(line, [cell for at, cell in enumerate(cells) if at in used]) for line, cells in rows if cells]


def _below_headings(rows: list[_Row]) -> tuple[list[_Row], list[int], int]:
    """The rows of prices, the places of our columns, and how many cells a row may have."""
    first = next((at for at, (_, cells) in enumerate(rows) if any(map(capacity_type, cells))), len(rows))
    for at, (line, header) in enumerate(rows[:first]):
        if columns := _named_columns(header):
            _require_hours(line, header[columns[2]])
            body = rows[at + 1 :]
            if body and not body[0][1][0] and _is_words(body[0][1]):  # The units, in a row of their own.
                line, units = body.pop(0)
                _require_hours(line, "".join(units[columns[2] : columns[2] + 1]))
            return body, columns, len(header)
    # Headings that we do not know, or none: the columns are in the documented order.
    while rows and _is_words(rows[0][1]):
        (line, header), rows = rows[0], rows[1:]
        if len(header) > len(_COLUMNS):
            raise ValueError(f"line {line}: cannot tell which columns to read; head them {', '.join(_COLUMNS)}")
        _require_hours(line, "".join(header[2:3]))
        if len(header) == len(_COLUMNS):
            break
    return rows, [0, 1, 2], len(_COLUMNS)


def _is_words(cells: list[str]) -> bool:
    return not any(_AMOUNT.fullmatch(cell) or capacity_type(cell) for cell in cells)


def _require_hours(line: int, heading: str) -> None:
    if _LONGER_THAN_AN_HOUR.search(heading):
        raise ValueError(f"line {line}: the prices must be for an hour, but their heading is {heading[:40]!r}")


def _named_columns(header: list[str]) -> list[int] | None:
    columns = []
    for patterns in _HEADINGS:
        found = ([at for at, cell in enumerate(header) if re.search(each, cell, re.IGNORECASE)] for each in patterns)
        columns += next((places for places in found if len(places) == 1), [])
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
