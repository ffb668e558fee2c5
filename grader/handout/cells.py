"""A rendered lesson, cut into the cells of a notebook."""

import re
from collections.abc import Iterable, Iterator

import nbformat

from grader.base.cells import Cell, answer_mark
from grader.base.errors import UsageError

_FENCE = re.compile(r"(`{3,})([^`]*)")
_HEADING = re.compile(r"#{1,3} ")


def split_cells(markdown: str, origin: str) -> tuple[Cell, ...]:
    """Each `python` fence becomes a code cell, and the text between is cut at its headings.

    A `question` fence becomes two cells: the question, and one to answer it in.
    """
    cells: list[Cell] = []
    prose: list[str] = []

    def end_prose() -> None:
        if text := re.sub(r"\n{3,}", "\n\n", "\n".join(prose)).strip():
            cells.append(Cell("markdown", text))
        prose.clear()

    lines = iter(markdown.split("\n"))
    for line in lines:
        if fence := _FENCE.fullmatch(line):
            body, words = _until(fence[1], lines, f"{origin}: {line}"), fence[2].split()
            if words[:1] == ["python"]:
                end_prose()
                cells.append(_code_cell("\n".join(body).strip("\n"), words[1:], origin))
            elif words[:1] == ["question"]:
                end_prose()
                cells += _question_cells("\n".join(body).strip(), words[1:], origin)
            else:
                prose += [line, *body, fence[1]]
            continue
        if _HEADING.match(line):
            end_prose()
        prose.append(line)
    end_prose()
    return tuple(cells)


def notebook(cells: Iterable[Cell]) -> nbformat.NotebookNode:
    """Cell ids are numbered, not random, so that a release can be repeated byte for byte."""
    nodes: list[dict[str, object]] = [
        {"id": f"cell-{number}", "cell_type": cell.kind, "source": cell.source}
        | {"metadata": _metadata(cell)}
        | ({"outputs": [], "execution_count": None} if cell.kind == "code" else {})
        for number, cell in enumerate(cells, 1)
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    document = {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": nodes}
    node: nbformat.NotebookNode = nbformat.from_dict(document)  # type: ignore[no-untyped-call]
    return node


def serialised(node: nbformat.NotebookNode) -> bytes:
    return f"{nbformat.writes(node)}\n".encode()  # type: ignore[no-untyped-call]


def _metadata(cell: Cell) -> dict[str, object]:
    if cell.slot:
        return {"tags": ["exercise"], "grader": {"exercise": cell.slot}}
    return {"tags": ["answer"], "grader": {"answer": cell.answer}} if cell.answer else {}


def _question_cells(text: str, options: list[str], origin: str) -> tuple[Cell, Cell]:
    if not (text and re.fullmatch(r"[\w-]+", name := " ".join(options))):
        raise UsageError(
            f"{origin}: a question opens with one name, as in ```question why-linear, and has "
            f"its text below."
        )
    return Cell("markdown", text, question=name), Cell("markdown", answer_mark(name), answer=name)


def _until(marks: str, lines: Iterator[str], opening: str) -> list[str]:
    body: list[str] = []
    for line in lines:
        if line.rstrip() == marks:
            return body
        if line.startswith(marks):
            break
        body.append(line)
    raise UsageError(f"{opening} is never closed by a line of {marks}.")


def _code_cell(source: str, options: list[str], origin: str) -> Cell:
    slot = None
    for option in options:
        if named := re.fullmatch(r"slot=([\w-]+)", option):
            slot = named[1]
        elif option != "aside":
            raise UsageError(
                f"{origin}: a code cell takes `slot=NAME` and `aside`, not `{option}`."
            )
    return Cell("code", source, slot, "aside" in options)
