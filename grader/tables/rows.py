"""A CSV, TSV, whitespace-separated or Excel file, as rows of text."""

import csv
import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from grader.errors import UsageError

MAX_MEGABYTES = 50
MAX_CELLS = 5_000_000

_XLSX = b"PK\x03\x04"
_XLS = (b"\xd0\xcf\x11\xe0", b"\x09\x00\x04\x00", b"\x09\x02\x06\x00", b"\x09\x04\x06\x00")
_NUMERIC = re.compile(r"[-+]?[.,]?\d+([.,]\d*)?([eE][-+]?\d+)?(?<!,)")
_SAMPLE = 200


@dataclass(frozen=True)
class Sheet:
    rows: dict[int, list[str]]
    """The rows that hold anything, by their number from 1."""
    delimiter: str | None
    """A space stands for any white space; None for a workbook."""


def read_sheet(path: Path) -> Sheet:
    """The format is told from the content. Of a workbook, the visible sheet with most cells."""
    try:
        if path.stat().st_size > MAX_MEGABYTES << 20:
            raise _too_large(path)
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    if content.startswith((_XLSX, *_XLS)):
        rows, delimiter = _workbook_rows(path, content), None
    else:
        rows, delimiter = _text_rows(path, content)
    return Sheet({n: row for n, row in enumerate(rows, 1) if "".join(row).strip()}, delimiter)


def _too_large(path: Path) -> UsageError:
    return UsageError(
        f"{path} is past the limit for a table, {MAX_MEGABYTES} MB and {MAX_CELLS:,} cells. "
        f"Larger data can be given as an .npz file."
    )


def _text_rows(path: Path, content: bytes) -> tuple[list[list[str]], str]:
    from ftfy import guess_bytes

    try:
        text = guess_bytes(content)[0].lstrip("\ufeff").rstrip("\x1a")
        if "\0" in text:
            raise UsageError(f"{path} is not a table. Save it as CSV (UTF-8) or as .xlsx.")
        if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's own hint.
            text, delimiter = text[declared.end() :], declared[1]
        else:
            delimiter = _delimiter(text, spaces=path.suffix.lower() not in (".csv", ".tsv"))
        width = max(map(len, _split(text, delimiter, _SAMPLE)), default=0)
        if width * text.count("\n") > MAX_CELLS:
            raise _too_large(path)
        rows = _split(text + "\n\n", delimiter)
        if rows[-1]:  # The closing empty line went into a cell.
            raise UsageError(f"{path}, row {len(rows)}: a quotation mark is never closed.")
        return rows, delimiter
    except (UnicodeError, csv.Error) as error:
        raise UsageError(f"{path} cannot be read as a table: {error}.") from None


def _split(text: str, delimiter: str, limit: int | None = None) -> list[list[str]]:
    lines = islice(io.StringIO(text, newline=""), limit)
    spaced = (" ".join(line.split()) for line in lines) if delimiter == " " else lines
    return list(csv.reader(spaced, delimiter=delimiter, skipinitialspace=True))


def _delimiter(text: str, spaces: bool) -> str:
    """The one that cuts the most lines into the same number of cells; the earliest of equals."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(row) for row in _split(text, delimiter, _SAMPLE) if len(row) > 1)
        return max(widths.values(), default=0)

    lines = [line for line in islice(io.StringIO(text, newline=None), _SAMPLE) if line.strip()]
    # Spaces part cells only beside numbers: a list of full names is one column.
    numbers = [sum(bool(_NUMERIC.fullmatch(word)) for word in line.split()) for line in lines]
    if sum(count > 1 for count in numbers) > len(lines) / 2:
        candidates = "\t;| ,"
    else:
        candidates = "\t;|, " if spaces and sum(map(bool, numbers)) > len(lines) / 2 else "\t;|,"
    scores = {delimiter: agreement(delimiter) for delimiter in candidates}
    # A title or note can tip the count by a line or two towards a decimal comma.
    best = max(scores.values())
    enough = max(best - 3, best / 2, len(lines) / 10)
    return next((d for d, score in scores.items() if score > enough), ",")


def _workbook_rows(path: Path, content: bytes) -> list[list[str]]:
    try:
        sheets = _xlsx_sheets(content) if content.startswith(_XLSX) else _xls_sheets(content)
    except Exception as error:  # Neither library has one base class for a damaged file.
        raise UsageError(
            f"{path} cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV, "
            f"without a password."
        ) from None
    texts = [[[_cell_text(value) for value in row] for row in sheet] for sheet in sheets]
    rows = max(texts, key=lambda sheet: sum(bool(c) for row in sheet for c in row), default=[])
    width = max((i for row in rows for i, cell in enumerate(row, 1) if cell), default=0)
    if width * sum(map(any, rows)) > MAX_CELLS:
        raise _too_large(path)
    return [row[:width] + [""] * (width - len(row)) if any(row) else [] for row in rows]


def _xlsx_sheets(content: bytes) -> list[list[Any]]:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs record a wrong size.
        return [list(sheet.values) for sheet in sheets]


def _xls_sheets(content: bytes) -> list[list[Any]]:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return cell.value

    book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO())
    sheets = [sheet for sheet in book.sheets() if not sheet.visibility]
    return [[list(map(value, row)) for row in sheet.get_rows()] for sheet in sheets]


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)
