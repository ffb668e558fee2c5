"""Rows of text: reading them from a CSV, TSV, whitespace-separated or Excel file, and writing CSV.

Rosters are read while grading, so nothing here imports NumPy or pandas.
"""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from grader.base.errors import UsageError
from grader.base.files import decode_text, write_atomically

MAX_MEGABYTES = 50
MAX_CELLS = 5_000_000

CsvValue = str | float | None
NumberedRows = Iterator[tuple[int, list[str]]]

_MAX_UNPACKED_MEGABYTES = 500
_XLSX = b"PK\x03\x04"
_XLS = (b"\xd0\xcf\x11\xe0", b"\x09\x00\x04\x00", b"\x09\x02\x06\x00", b"\x09\x04\x06\x00")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])')
_NUMERIC = re.compile(r"[-+]?[.,]?\d+(\.\d{3})*([.,]\d*)?([eE][-+]?\d+)?(?<!,)")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SAMPLE = 200


@dataclass(frozen=True)
class Sheet:
    rows: dict[int, list[str]]
    """The rows that hold anything, by their number from 1."""
    delimiter: str | None
    """A space stands for any white space; None for a workbook."""
    code_page: str = ""
    """The encoding, where it had to be guessed. Letters outside ASCII may then be wrong."""


def read_sheet(path: Path) -> Sheet:
    """The format is told from the content. Of a workbook, the visible sheet with most cells."""
    rows, delimiter, code_page = stream_sheet(path)
    return Sheet(dict(rows), delimiter, code_page)


def stream_sheet(path: Path) -> tuple[NumberedRows, str | None, str]:
    """As `read_sheet`, but a row at a time, so that a large table is not held as lists."""
    try:
        if path.stat().st_size > MAX_MEGABYTES << 20:
            raise too_large(path)
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    if content.startswith((_XLSX, *_XLS)):
        rows, delimiter, code_page = _workbook_rows(path, content), None, ""
    else:
        rows, delimiter, code_page = _text_rows(path, content)
    filled = ((n, row) for n, row in enumerate(rows, 1) if "".join(row).strip())
    return filled, delimiter, code_page


def too_large(path: Path) -> UsageError:
    return UsageError(
        f"{path} is past the limit for a table, {MAX_MEGABYTES} MB and {MAX_CELLS:,} cells. "
        f"Larger data can be given as an .npz file."
    )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[CsvValue]]) -> None:
    """Pass numbers as numbers: the string "-1" is text, and is marked as such. None is a blank."""
    out = io.StringIO()
    writer = csv.writer(out)
    for row in (header, *rows):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
    text = out.getvalue()
    # Without a byte order mark, Excel garbles accents.
    write_atomically(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))


def as_text(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if text.lstrip(" \n").startswith(_FORMULA_STARTS) else text


def _text_rows(path: Path, content: bytes) -> tuple[Iterator[list[str]], str, str]:
    not_a_table = UsageError(f"{path} is not a table. Save it as CSV (UTF-8) or as .xlsx.")
    try:
        text, encoding = decode_text(content.rstrip(b"\x1a"))  # DOS ends a file with this byte.
    except UnicodeError:
        raise not_a_table from None
    if "\0" in text:
        raise not_a_table
    sample = "".join(islice(_lines(text), _SAMPLE))
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's own hint.
        text, delimiter = text[declared.end() :], declared[1]
    else:
        delimiter = _delimiter(sample, spaces=path.suffix.lower() not in (".csv", ".tsv"))
    if _usual_width(_bare_lines(sample), delimiter)[0] * text.count("\n") > MAX_CELLS:
        raise too_large(path)
    guessed = not (encoding.startswith("utf") or text.isascii())
    return _split(path, text, delimiter), delimiter, encoding if guessed else ""


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _split(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    lines: Iterator[str] = chain(_lines(text), ["\n", "\n"])
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    literal = delimiter == "\t" and _has_stray_quotes(text)
    quote = None if literal else '"'
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar=quote)
    number, row = 0, []
    try:
        for row in reader:
            number += 1
            yield row
    except csv.Error as error:
        raise UsageError(f"{path}, row {number + 1} cannot be read: {error}.") from None
    if row:  # The closing empty lines went into a cell.
        raise UsageError(f"{path}, row {number}: a quotation mark is never closed.")


def _has_stray_quotes(text: str) -> bool:
    """Most programs write tab-separated text without quoting, so a quote may be part of a cell."""
    try:
        if '"' in text:
            deque(csv.reader(_lines(text), delimiter="\t", strict=True), maxlen=0)
    except csv.Error:
        return True
    return False


def _delimiter(sample: str, spaces: bool) -> str:
    """The one that cuts the most lines into the same number of cells; the earliest of equals."""
    lines = _bare_lines(sample)
    # Spaces part cells only beside numbers, and only where every comma is a decimal comma.
    spaced = [
        line
        for line in lines
        if all(_NUMERIC.fullmatch(word) for word in line.split() if "," in word)
    ]
    numbers = [sum(bool(_NUMERIC.fullmatch(word)) for word in line.split()) for line in spaced]
    if sum(count > 1 for count in numbers) > len(lines) / 2:
        candidates = "\t;| ,"
    else:
        candidates = "\t;|, " if spaces and sum(map(bool, numbers)) > len(lines) / 2 else "\t;|,"
    cuts = {d: _usual_width(spaced if d == " " else lines, d) for d in candidates}
    leader = max(cuts, key=lambda delimiter: cuts[delimiter][1])
    best_width, best = cuts[leader]
    for delimiter, (width, count) in cuts.items():
        # A title or note can tip the count by a line or two towards a decimal comma. Such commas
        # come at most once in a cell, which sets them apart from commas that part the cells.
        decimal = delimiter != " " and width + 1 >= best_width
        close = count > max(best - 3, best / 2) and (decimal or leader != ",")
        if (count == best or close) and count > len(lines) / 10:
            return delimiter
    return ","


def _bare_lines(sample: str) -> list[str]:
    """The lines that hold anything, with each quoted cell blotted out."""
    return [line for line in _lines(_QUOTED.sub("_", sample)) if line.strip()]


def _usual_width(lines: list[str], delimiter: str) -> tuple[int, int]:
    """The commonest number of cells above one, and how many lines have it."""
    widths = Counter(len(line.split(None if delimiter == " " else delimiter)) for line in lines)
    del widths[1]
    return widths.most_common(1)[0] if widths else (1, 0)


def _workbook_rows(path: Path, content: bytes) -> Iterator[list[str]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            found = (
                _xlsx_sheets(path, content) if content.startswith(_XLSX) else _xls_sheets(content)
            )
            sheets = [_sheet_texts(path, sheet) for sheet in found]
    except UsageError:
        raise
    except Exception as error:  # Neither library has one base class for a damaged file.
        raise UsageError(
            f"{path} cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV, "
            f"without a password."
        ) from None
    rows = max(sheets, key=lambda sheet: sum(bool(c) for row in sheet for c in row), default=[])
    width = max(map(len, rows), default=0)
    return (row and row + [""] * (width - len(row)) for row in rows)


def _sheet_texts(path: Path, sheet: Iterable[Sequence[Any]]) -> list[list[str]]:
    """Each row as text, without its closing empty cells."""
    rows, width, filled = [], 0, 0
    for values in sheet:
        row = list(map(_cell_text, values))
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        width, filled = max(width, len(row)), filled + bool(row)
        if width * filled > MAX_CELLS:
            raise too_large(path)
    return rows


def _xlsx_sheets(path: Path, content: bytes) -> list[Iterable[Sequence[Any]]]:
    from openpyxl import load_workbook

    _require_few_cells(path, content)
    book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs record a wrong size.
    return [sheet.values for sheet in sheets]


def _require_few_cells(path: Path, content: bytes) -> None:
    """Counting the cells' closing tags is many times faster than parsing the cells."""
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        if sum(part.file_size for part in book.infolist()) > _MAX_UNPACKED_MEGABYTES << 20:
            raise too_large(path)
        cells = 0
        for name in book.namelist():
            with book.open(name) as part:
                while "worksheets/" in name and (block := part.read(1 << 20)):
                    cells += block.count(b"</c>") + block.count(b"</x:c>")
                    if cells > MAX_CELLS:
                        raise too_large(path)


def _xls_sheets(content: bytes) -> list[Iterable[Sequence[Any]]]:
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
    return "" if value is None else str(value).replace("\0", "")
