"""A data table as typed columns: finding its header and body among titles, notes and totals.

A column's cells are one NumPy array of strings, so a large table takes little memory, and its plain
numbers are converted all at once.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.tables.rows import MAX_CELLS, NumberedRows, stream_sheet, too_large
from grader.tables.values import (
    MISSING,
    DecimalMark,
    ValueKind,
    date_readings,
    decimal_mark,
    is_missing,
    is_number,
    is_unit,
    kind,
    number,
    tidy,
    usual_kind,
)

_TOTALS = frozenset({"total", "totals", "sum", "mean", "average", "grand total"})
_SAMPLE = 200
_BLOCK = 50_000
"""How many cells are held as Python strings at a time."""


@dataclass(frozen=True, eq=False)
class TableColumn:
    name: str
    """The header's text, or `column 3` where there is none."""
    cells: NDArray[Any]
    """A string for each of the table's rows. It is empty where the value is missing."""
    kind: ValueKind
    """What most of them are."""

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return np.asarray(self.cells != "")

    def values(self) -> Iterator[str]:
        """The cells that are not missing."""
        for start in range(0, len(self.cells), _BLOCK):
            yield from filter(None, self.cells[start : start + _BLOCK].tolist())


@dataclass(frozen=True, eq=False)
class DataTable:
    path: Path
    columns: tuple[TableColumn, ...]
    rows: NDArray[np.intp]
    """Each row's number in the file, from 1."""
    headed: bool
    delimiter: str | None
    code_page: str = ""
    """As in `Sheet`."""
    _numbers: dict[TableColumn, NDArray[np.float64]] = field(default_factory=dict)

    def numbers(self, column: TableColumn) -> NDArray[np.float64]:
        """A value for each row, or NaN. Dates become day numbers, with the earliest as 1."""
        if column not in self._numbers:
            if column.kind == "date":
                dates = self.dates(column)
                seconds = (dates - dates[column.present].min()) / np.timedelta64(1, "s")
                self._numbers[column] = 1 + seconds / 86400
            else:
                self._numbers[column] = self._parsed(column)
        return self._numbers[column]

    def dates(self, column: TableColumn) -> NDArray[np.datetime64]:
        """A time for each row, or NaT."""
        cells, places = list(column.values()), np.flatnonzero(column.present)
        readings, first_misfit = date_readings(cells)
        if len(readings) != 1:
            problem = (
                "may have the day or the month first" if readings else "is not a date as the rest"
            )
            place = places[0 if readings else first_misfit]
            raise self.error(column, place, f"{problem}. Write every date as 2020-03-31")
        dates = np.full(len(self.rows), "NaT", "datetime64[us]")
        dates[places] = readings[0]
        return dates

    def error(self, column: TableColumn, place: int, problem: str) -> UsageError:
        """About the cell `column.cells[place]`."""
        row, cell = self.rows[place], column.cells[place]
        return UsageError(f"{self.path}, row {row}, {column.name}: {cell!r} {problem}.")

    @cached_property
    def _mark(self) -> DecimalMark | None:
        """The decimal mark for a column whose own cells do not tell."""
        numeric = [column for column in self.columns if column.kind == "number"]
        mark = decimal_mark(chain.from_iterable(column.values() for column in numeric))
        if mark or self.delimiter == ";":
            return mark
        return None if any((np.strings.find(c.cells, ",") >= 0).any() for c in numeric) else "."

    def _parsed(self, column: TableColumn) -> NDArray[np.float64]:
        mark = decimal_mark(column.values()) or self._mark
        values = np.full(len(self.rows), np.nan)
        plain = column.present & (
            np.strings.strip(column.cells, f"0123456789+-eE{mark or ''}") == ""
        )
        with suppress(ValueError), np.errstate(over="ignore"):  # The loop below names a bad cell.
            cells = column.cells[plain]
            values[plain] = np.strings.replace(cells, ",", ".") if mark == "," else cells
        known: dict[str, float] = {}
        for place in np.flatnonzero(column.present & ~np.isfinite(values)).tolist():
            if (cell := column.cells[place]) not in known:
                value = number(cell, mark or ".")
                if value is None or not math.isfinite(value):
                    raise self.error(column, place, "is not a number like the rest of its column")
                if mark is None and value != number(cell, ","):
                    problem = "may have a decimal mark or a thousands mark. Save it as .xlsx"
                    raise self.error(column, place, problem)
                known[cell] = value
            values[place] = known[cell]
        return values


def read_table(path: Path) -> DataTable:
    """Titles above the table, notes and totals below it, and empty columns are left out."""
    rows, delimiter, code_page = stream_sheet(path)
    grid = _Grid.read(path, rows)
    header, body, width = _header_and_body(path, grid, delimiter)
    columns: list[TableColumn] = []
    for position in range(width):
        name = header[position] if position < len(header) else ""
        column = _column(name or f"column {len(columns) + 1}", grid.columns[position][body])
        grid.columns[position] = np.empty(0)  # Two copies of a large table are one too many.
        columns += [column] if column else []
    return DataTable(path, tuple(columns), grid.numbers[body], bool(header), delimiter, code_page)


def _column(name: str, cells: NDArray[Any]) -> TableColumn | None:
    """None if it holds no value."""
    short = np.strings.str_len(cells) <= max(map(len, MISSING))
    doubtful = (short & ~np.strings.isdigit(cells)) | np.strings.startswith(cells, "#")
    doubtful |= np.strings.startswith(cells, "Err:")
    texts = cells[doubtful].tolist()
    gaps = set(filter(is_missing, set(texts)))
    missing = np.zeros(len(cells), bool)
    missing[doubtful] = [text in gaps for text in texts]
    if not len(filled := np.flatnonzero(~missing)):
        return None
    usual = usual_kind(cells[filled[:: max(1, len(filled) // _SAMPLE)]].tolist())
    if usual == "text":  # Among words, a dash is a value: `+` or `-`.
        missing &= cells != "-"
    cells[missing] = ""
    return TableColumn(name, cells, usual)


@dataclass(frozen=True, eq=False)
class _Grid:
    """Every row of the file that holds anything. Rows are referred to by their place here."""

    columns: list[NDArray[Any]]
    numbers: NDArray[np.intp]
    lengths: NDArray[np.intp]
    """How many cells each row had before it was padded."""

    @classmethod
    def read(cls, path: Path, rows: NumberedRows) -> "_Grid":
        blocks: list[NDArray[Any]] = []
        numbers, lengths, widest = [], [], 1
        while batch := list(islice(rows, max(1, _BLOCK // widest) if blocks else _SAMPLE)):
            numbers += [n for n, _ in batch]
            lengths += [len(row) for _, row in batch]
            widest = max(widest, *lengths[-len(batch) :])
            if widest * len(numbers) > MAX_CELLS:
                raise too_large(path)
            padded = (row + [""] * (widest - len(row)) for _, row in batch)
            # Tidying all the cells as one text is much faster than tidying each.
            text = tidy("\0".join(chain.from_iterable(padded)))
            cells = text.replace(" \0", "\0").replace("\0 ", "\0").split("\0")
            blocks.append(np.array(cells, StringDType()).reshape(-1, widest))
        columns: list[NDArray[Any]] = [np.zeros(len(numbers), StringDType()) for _ in range(widest)]
        end = len(numbers)
        while blocks:
            block = blocks.pop()
            for column, part in zip(columns, block.T, strict=False):
                column[end - len(block) : end] = part
            end -= len(block)
        return cls(columns, np.array(numbers, np.intp), np.array(lengths, np.intp))

    @cached_property
    def filled(self) -> NDArray[np.intp]:
        return self.filled_between(0, len(self.columns))

    def filled_between(self, start: int, stop: int) -> NDArray[np.intp]:
        """For each row, how many of its cells in these columns hold anything."""
        return sum((c != "" for c in self.columns[start:stop]), np.zeros_like(self.numbers))

    def row(self, place: int) -> list[str]:
        return [column[place] for column in self.columns[: self.lengths[place]]]

    def without(self, places: NDArray[np.intp], row: list[str]) -> NDArray[np.intp]:
        """The places whose row is not this one."""
        equal = places[self.lengths[places] == len(row)]
        for column, cell in zip(self.columns, row, strict=False):
            equal = equal[column[equal] == cell]
        return places[~np.isin(places, equal)]


def _header_and_body(
    path: Path, grid: _Grid, delimiter: str | None
) -> tuple[list[str], NDArray[np.intp], int]:
    """The header, which is empty where there is none; the rows of data; and the table's width."""
    usual = _commonest(grid.filled.tolist())
    lines = np.flatnonzero(grid.filled >= min(usual, 2)).tolist()
    comments = _comments(grid, usual)
    if not (span := _data_span(grid, lines, comments)):
        raise UsageError(f"{path} holds no rows of data.")
    body = np.arange(span.start, span.stop)
    body = body[~np.isin(body, list(comments))]
    width = _commonest(grid.lengths[body].tolist())

    above = {grid.numbers[p]: _uncommented(grid.row(p), width) for p in lines if p < span.start}
    header = _header(above, width)
    if not header and _numbered_header(grid, body):
        header, body = grid.row(body[0]), body[1:]
    body = grid.without(body, header)
    if delimiter == "," and header and grid.filled_between(len(header), width)[body].any():
        raise UsageError(
            f"{path}: the header has {len(header)} cells and the rows have {width}. If they hold "
            f"decimal commas, save the table with semicolons or as .xlsx."
        )
    if delimiter in (" ", "\t") and len(header) == width - 1 > 0:
        header = ["", *header]  # R leaves out the name of its column of row names.
    elif 2 * _filled(header) <= usual or (delimiter == " " and len(header) != width):
        header = []  # A title, or names that hold spaces themselves.

    width = max([width, *(i for i, name in enumerate(header, 1) if name)])
    uneven = grid.filled_between(width, len(grid.columns))[body] > 0
    if not header or delimiter == " ":
        uneven |= grid.lengths[body] < width
    if uneven.any():
        place = body[uneven.argmax()]
        raise UsageError(
            f"{path}, row {grid.numbers[place]}: {grid.lengths[place]} cells, where other rows "
            f"have {width}."
        )
    return header, body, min(width, len(grid.columns))


def _header(above: dict[int, list[str]], width: int) -> list[str]:
    """The last of the fullest rows above the data, unless it only explains the row above it."""
    if not above:
        return []
    n = max(reversed(above), key=lambda n: (len(above[n]) == width, _filled(above[n])))
    while len(names := above.get(n - 1, [])) == width:
        named = [name for name in names if name]
        if 2 * len(named) <= width or any(kind(name) != "text" for name in named):
            break
        units = 2 * sum(map(is_unit, above[n])) >= _filled(above[n])
        # A title with commas can be as wide as a narrow table, but hardly as a wide one.
        if not units and (width < 4 or len(set(named)) < width):
            break
        n -= 1
    return above[n]


def _comments(grid: _Grid, usual: int) -> set[int]:
    """Rows that start with `#`, but for full ones in a column of words, such as `#ff0,1,2`."""
    first = grid.columns[0]
    marked = np.strings.startswith(first, "#")
    others = first[np.flatnonzero(~marked)[-_SAMPLE:]].tolist()
    words = len(others) < 2 or usual_kind(others) == "text"
    return {
        place
        for place in np.flatnonzero(marked).tolist()
        if not is_missing(first[place])
        and (not words or grid.filled[place] < usual or first[place][1:2] in ("", " "))
    }


def _data_span(grid: _Grid, lines: list[int], comments: set[int]) -> range:
    """From the first row that has numbers where most rows do, to the last such row."""
    sample = [grid.row(place) for place in reversed(lines[-_SAMPLE:])]
    width = _commonest([len(row) for row in sample])
    sample = [row + [""] * (width - len(row)) for row in sample]
    stated = ([row[i] for row in sample if not is_missing(row[i])] for i in range(width))
    valued = [i for i, cells in enumerate(stated) if cells and usual_kind(cells) != "text"]
    if not valued:  # Nothing but words: a header is a first row whose words do not come back.
        if len(lines) < 2:
            return range(0)
        pairs = zip(grid.columns, grid.row(lines[0]), strict=False)
        again = sum((column[lines[1:]] == cell).any() for column, cell in pairs)
        return range(lines[0 if 2 * again >= width else 1], lines[-1] + 1)

    worded = sorted(set(range(width)) - set(valued))
    usual_words = Counter(
        tuple(row[i] for i in worded) for row in sample if kind(row[valued[0]]) != "text"
    )

    def is_data(place: int) -> bool:
        row, at_top = grid.row(place), place == lines[0]
        if place in comments or (row[0].lower().rstrip(":") in _TOTALS and not at_top):
            return False
        words = tuple(row[i] for i in worded if i < len(row))
        if any(words) and usual_words[words] > 2 and not at_top:
            return True  # It has a class that other rows have, whatever else it holds.
        cells = [row[i] for i in valued if i < len(row) and not is_missing(row[i])]
        balance = sum(-1 if kind(cell) == "text" else 1 for cell in cells)
        stated = cells or [row[i] for i in valued if i < len(row) and row[i].strip("-–—")]
        return balance > 0 or (balance == 0 and bool(stated) and not at_top)  # `NA` is stated.

    first = next(filter(is_data, lines), None)
    return range(0) if first is None else range(first, next(filter(is_data, reversed(lines))) + 1)


def _numbered_header(grid: _Grid, body: NDArray[np.intp]) -> bool:
    """Whether numbers name the columns: `0,1,2,3` from pandas, or `400,410,420,class`."""
    row = grid.row(body[0])
    values = [value for cell in row if (value := number(cell, ".")) is not None]
    words = {cell for cell in row if cell and not is_number(cell)}
    steps = {b - a for a, b in pairwise(values)}
    if len(values) < 3 or len(steps) > 1 or min(steps) <= 0 or len(body) < 2:
        return False
    again = ((column[body[1:]] == word).any() for column in grid.columns for word in words)
    return not any(again) if words else values[:2] == [0, 1]


def _uncommented(row: list[str], width: int) -> list[str]:
    """NumPy's `savetxt` writes its header as a comment."""
    if row[0] == "#" and len(row) > width:
        return row[1:]
    return [row[0].removeprefix("# "), *row[1:]]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _commonest(counts: Sequence[int]) -> int:
    return Counter(reversed(counts)).most_common(1)[0][0] if counts else 0
