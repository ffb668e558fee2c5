"""A data table as typed columns: finding its header, and reading each column's cells."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Literal

from grader.errors import UsageError
from grader.tables.rows import read_sheet
from grader.tables.values import (
    MISSING,
    Mark,
    date_readings,
    decimal_mark,
    is_date,
    is_number,
    number,
)

Kind = Literal["number", "date", "text"]
Rows = dict[int, list[str]]

_SAMPLE = 200
_TOTALS = frozenset({"total", "totals", "sum", "mean", "average", "grand total"})


@dataclass(frozen=True)
class Column:
    name: str
    """The header's text, or `column 3` where there is none."""
    cells: dict[int, str]
    """The cells that hold a value, by row number."""
    kind: Kind
    """What most of them are."""


@dataclass(frozen=True)
class DataTable:
    path: Path
    columns: tuple[Column, ...]
    rows: tuple[int, ...]
    headed: bool
    mark: Mark | None
    """The decimal mark for a column whose own cells do not tell."""

    def numbers(self, column: Column) -> dict[int, float]:
        """A column's values by row number. Dates become day numbers, with the earliest as 1."""
        if column.kind == "date":
            return self._days(column)
        mark = decimal_mark(column.cells.values()) or self.mark
        known: dict[str, float] = {}
        for row, cell in column.cells.items():
            if cell in known:
                continue
            value = number(cell, mark or ".")
            if value is None or not math.isfinite(value):
                raise self.error(column, row, "is not a number like the rest of its column")
            if mark is None and value != number(cell, ","):
                raise self.error(
                    column, row, "may have a decimal mark or a thousands mark. Save it as .xlsx"
                )
            known[cell] = value
        return {row: known[cell] for row, cell in column.cells.items()}

    def error(self, column: Column, row: int, problem: str) -> UsageError:
        return UsageError(
            f"{self.path}, row {row}, {column.name}: {column.cells[row]!r} {problem}."
        )

    def _days(self, column: Column) -> dict[int, float]:
        readings = date_readings(list(column.cells.values()))
        if len(readings) == 1:
            return dict(zip(column.cells, readings.pop(), strict=True))
        odd = (row for row, cell in column.cells.items() if not date_readings([cell]))
        problem = "may have the day or the month first" if readings else "is not a date as the rest"
        row = next(odd, min(column.cells))
        raise self.error(column, row, f"{problem}. Write every date as 2020-03-31")


def read_table(path: Path) -> DataTable:
    """Titles above the table, notes and totals below it, and empty columns are left out."""
    sheet = read_sheet(path)
    rows = {n: [_tidy(cell) for cell in row] for n, row in sheet.rows.items()}
    header, body = _header_and_body(rows)
    if not body:
        raise UsageError(f"{path} holds no rows of numbers.")
    width = Counter(map(len, body.values())).most_common(1)[0][0]
    if header and any(header[width:]):
        width = max(i for i, name in enumerate(header, 1) if name)
    _check_widths(path, body, width, bool(header))
    columns: list[Column] = []
    for i in range(width):
        cells = {n: r[i] for n, r in body.items() if i < len(r) and r[i].lower() not in MISSING}
        if cells and _kind_of(cells) == "text":  # Among words, a dash is a value: `+` or `-`.
            cells = {n: r[i] for n, r in body.items() if n in cells or r[i : i + 1] == ["-"]}
        name = header[i] if i < len(header) else ""
        if cells:
            columns.append(Column(name or f"column {len(columns) + 1}", cells, _kind_of(cells)))
    numeric = (column.cells.values() for column in columns if column.kind == "number")
    mark = decimal_mark(chain.from_iterable(numeric))
    commas = any("," in c for col in columns if col.kind == "number" for c in col.cells.values())
    if mark is None and sheet.delimiter != ";" and not commas:
        mark = "."
    return DataTable(path, tuple(columns), tuple(body), bool(header), mark)


def _tidy(cell: str) -> str:
    visible = unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.split())


def _kind(cell: str) -> Kind:
    return "number" if is_number(cell) else "date" if is_date(cell) else "text"


def _kind_of(cells: dict[int, str]) -> Kind:
    sample = list(cells.values())[:: max(1, len(cells) // _SAMPLE)]
    return Counter(map(_kind, sample)).most_common(1)[0][0]


def _header_and_body(rows: Rows) -> tuple[list[str], Rows]:
    """The body runs from the first row that looks like data to the last one."""
    filled = {n: sum(map(bool, row)) for n, row in rows.items()}
    usual = Counter(filled.values()).most_common(1)[0][0] if rows else 0
    lines = [n for n, row in rows.items() if filled[n] >= min(usual, 2)]
    if not lines:
        return [], {}
    kinds = [
        _kind_of({n: "".join(rows[n][i : i + 1]) for n in reversed(lines[-_SAMPLE:])})
        for i in range(len(rows[lines[len(lines) // 2]]))
    ]
    valued = [i for i, kind in enumerate(kinds) if kind != "text"]

    def is_data(n: int) -> bool:
        row = rows[n]
        if row[0].startswith("#") or (row[0].lower().rstrip(":") in _TOTALS and n != lines[0]):
            return False
        cells = [row[i] for i in valued if i < len(row) and row[i].lower() not in MISSING]
        balance = sum(-1 if _kind(cell) == "text" else 1 for cell in cells)
        return balance > 0 or (balance == 0 and bool(cells) and n != lines[0])

    if not valued:  # Nothing but words: only a header can come first.
        return rows[lines[0]], {n: rows[n] for n in lines[1:]}
    first = next((n for n in lines if is_data(n)), 0)
    last = next((n for n in reversed(lines) if is_data(n)), 0)
    above = [rows[n] for n in lines if n < first and 2 * filled[n] > usual]
    header = max(above, key=lambda row: (len(row) == len(kinds), sum(map(bool, row))), default=[])
    if first and not header and _numbered_header(*(rows[n] for n in lines if n >= first)):
        header, first = rows[first], first + 1
    body = {n: r for n, r in rows.items() if first <= n <= last and r != header}
    return header, {n: r for n, r in body.items() if not r[0].startswith("#")}


def _numbered_header(row: list[str], *below: list[str]) -> bool:
    """Whether numbers name the columns: `0,1,2,3` from pandas, or `400,410,420,class`."""
    values = [value for cell in row if (value := number(cell, ".")) is not None]
    words = {cell for cell in row if cell and not is_number(cell)}
    steps = {b - a for a, b in pairwise(values)}
    if len(values) < 3 or len(steps) > 1 or min(steps) <= 0 or not below:
        return False
    return words.isdisjoint(chain.from_iterable(below)) if words else values[:2] == [0, 1]


def _check_widths(path: Path, body: Rows, width: int, headed: bool) -> None:
    for n, row in body.items():
        if any(row[width:]) or (len(row) < width and not headed):
            raise UsageError(f"{path}, row {n}: {len(row)} cells, where other rows have {width}.")
