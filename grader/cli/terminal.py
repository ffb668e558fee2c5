"""Printing. Whatever a student named a file, it reaches the terminal as plain text."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO


def say(text: str = "") -> None:
    _write(sys.stdout, text)


def warn(text: str) -> None:
    _write(sys.stderr, text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> None:
    """`right` lists the columns of numbers."""
    from rich.cells import cell_len

    lines = [[inert(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [gaps[i] + cell if i in right else cell + gaps[i] for i, cell in enumerate(line)]
        say("  ".join(cells).rstrip())


def short(path: Path) -> str:
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def inert(text: str) -> str:
    """On one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _write(stream: TextIO, text: str) -> None:
    text = "\n".join(map(inert, text.split("\n")))
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)
