"""Writing tables in which people's text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from grader.files import write_atomically

Cell = str | float | None

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if text.lstrip(" \n").startswith(_FORMULA_STARTS) else text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Pass numbers as numbers: the string "-1" is text, and is marked as such. None is a blank."""
    out = io.StringIO()
    writer = csv.writer(out)
    for row in (header, *rows):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
    text = out.getvalue()
    # Without a byte order mark, Excel garbles accents.
    write_atomically(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))
