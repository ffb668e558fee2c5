"""Finding a data table's header and body among titles, notes and totals."""

from collections import Counter
from itertools import chain, pairwise
from pathlib import Path

from grader.errors import UsageError
from grader.tables.values import MISSING, is_number, kind, number, usual_kind

Rows = dict[int, list[str]]

_TOTALS = frozenset({"total", "totals", "sum", "mean", "average", "grand total"})
_SAMPLE = 200


def header_and_body(path: Path, rows: Rows, delimiter: str | None) -> tuple[list[str], Rows]:
    """The header is empty where there is none. Every row is padded or cut to one width."""
    usual = _commonest([_filled(row) for row in rows.values()])
    lines = {n: row for n, row in rows.items() if _filled(row) >= min(usual, 2)}
    comments = _comments(rows, usual)
    if not (span := _data_span(lines, comments)):
        raise UsageError(f"{path} holds no rows of data.")
    body = {n: row for n, row in rows.items() if n in span and n not in comments}
    width = _commonest([len(row) for row in body.values()])

    above = [_uncommented(row, width) for n, row in lines.items() if n < span.start]
    header = max(reversed(above), key=lambda row: (len(row) == width, _filled(row)), default=[])
    if not header and _numbered_header(*body.values()):
        header = body.pop(span.start)
    body = {n: row for n, row in body.items() if row != header}
    if delimiter == "," and header and any(any(r[len(header) : width]) for r in body.values()):
        raise UsageError(
            f"{path}: the header has {len(header)} cells and the rows have {width}. If they hold "
            f"decimal commas, save the table with semicolons or as .xlsx."
        )
    if delimiter in (" ", "\t") and len(header) == width - 1 > 0:
        header = ["", *header]  # R leaves out the name of its column of row names.
    elif 2 * _filled(header) <= usual or (delimiter == " " and len(header) != width):
        header = []  # A title, or names that hold spaces themselves.

    width = max([width, *(i for i, name in enumerate(header, 1) if name)])
    for n, row in body.items():
        if any(row[width:]) or (len(row) < width and (not header or delimiter == " ")):
            raise UsageError(f"{path}, row {n}: {len(row)} cells, where other rows have {width}.")
    padding = [""] * width
    return header and (header + padding)[:width], {
        n: (r + padding)[:width] for n, r in body.items()
    }


def _comments(rows: Rows, usual: int) -> set[int]:
    """Rows that start with `#`, but for full ones in a column of words, such as `#ff0,1,2`."""
    marked = {n: row for n, row in rows.items() if row[0].startswith("#")}
    if not marked:
        return set()
    others = [row[0] for n, row in rows.items() if n not in marked][-_SAMPLE:]
    words = len(others) < 2 or usual_kind(others) == "text"
    return {
        n
        for n, row in marked.items()
        if not words or _filled(row) < usual or row[0][1:2] in ("", " ")
    }


def _data_span(lines: Rows, comments: set[int]) -> range:
    """From the first row that has numbers where most rows do, to the last such row."""
    numbers = list(lines)
    sample = [lines[n] for n in reversed(numbers[-_SAMPLE:])]
    width = _commonest([len(row) for row in sample])
    valued = [
        i for i in range(width) if usual_kind(["".join(r[i : i + 1]) for r in sample]) != "text"
    ]
    if not valued:  # Nothing but words: a header is a first row whose words do not come back.
        if len(numbers) < 2:
            return range(0)
        first_row, *others = lines.values()
        again = {
            i for row in others for i, cell in enumerate(row) if [cell] == first_row[i : i + 1]
        }
        return range(numbers[0 if 2 * len(again) >= width else 1], numbers[-1] + 1)

    def is_data(n: int) -> bool:
        row, at_top = lines[n], n == numbers[0]
        if n in comments or (row[0].lower().rstrip(":") in _TOTALS and not at_top):
            return False
        cells = [row[i] for i in valued if i < len(row) and row[i].lower() not in MISSING]
        balance = sum(-1 if kind(cell) == "text" else 1 for cell in cells)
        stated = cells or [row[i] for i in valued if i < len(row) and row[i].strip("-–—")]
        return balance > 0 or (balance == 0 and bool(stated) and not at_top)  # `NA` is stated.

    first = next(filter(is_data, numbers), None)
    return range(first, next(filter(is_data, reversed(numbers))) + 1) if first else range(0)


def _numbered_header(row: list[str], *below: list[str]) -> bool:
    """Whether numbers name the columns: `0,1,2,3` from pandas, or `400,410,420,class`."""
    values = [value for cell in row if (value := number(cell, ".")) is not None]
    words = {cell for cell in row if cell and not is_number(cell)}
    steps = {b - a for a, b in pairwise(values)}
    if len(values) < 3 or len(steps) > 1 or min(steps) <= 0 or not below:
        return False
    return words.isdisjoint(chain(*below)) if words else values[:2] == [0, 1]


def _uncommented(row: list[str], width: int) -> list[str]:
    """NumPy's `savetxt` writes its header as a comment."""
    if row[0] == "#" and len(row) > width:
        return row[1:]
    return [row[0].removeprefix("# "), *row[1:]]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _commonest(counts: list[int]) -> int:
    return Counter(reversed(counts)).most_common(1)[0][0] if counts else 0
