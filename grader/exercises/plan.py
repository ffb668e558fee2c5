"""Which cells of a student's notebook run, and after which of them each exercise is tested."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from grader.base.cells import Cell
from grader.exercises.answers import NotebookCell, locate

Place = tuple[int, ...]
"""The numbers of the cells that may hold an exercise's answer. Its tests run after the last."""

_MOST_PLACES = 40


@dataclass(frozen=True)
class CodeCell:
    number: int
    """Its position in the notebook, from 1. It is negative if the cell was put back."""
    source: str
    optional: bool = False
    """Whether it may be left out, if nothing uses the names that it sets."""
    train: bool = False
    slot: str | None = None
    """The exercise that it belongs to."""
    written: bool = False
    """Whether it holds code that the handout does not."""

    def defines(self, name: str) -> bool:
        word = re.escape(name)
        binding = rf"\b(?:def|class|as) {word}\b|\b{word}(?:,[\w, ]{{0,80}}| ?)=(?!=)"
        return bool(re.search(binding, self.source))


@dataclass(frozen=True)
class Plan:
    cells: tuple[CodeCell, ...]
    places: dict[str, tuple[Place, ...]]
    """Where an answer could be in several places, each is tested, and the best counts."""
    trained: frozenset[str] = frozenset()
    spoil: bool = False
    """Whether a skipped `fit` gives unusable results, to find the tests that rely on them."""


def plan(
    cells: Sequence[NotebookCell],
    lesson: Sequence[Cell],
    exercises: Collection[str],
    trained: Collection[str] = (),
) -> Plan:
    """`trained` are the exercises in which `fit` really trains."""
    cells = _with_retyped_answers(cells)
    found = locate(cells, lesson)
    code = [i for i, cell in enumerate(cells) if cell["cell_type"] == "code"]
    slot_of = {i: slot for slot, place in found.exercises.items() for i in place.cells}
    handed_out = {"", *(cell.source.strip() for cell in lesson)}
    loose = [i for i in code if i not in slot_of and cells[i]["source"].strip() not in handed_out]
    slots = [cell.slot for cell in lesson if cell.slot]
    asides = {cell.slot for cell in lesson if cell.slot and cell.aside} - set(exercises)

    def is_optional(i: int) -> bool:
        given = lesson[found.given[i]] if i in found.given else None
        if given and given.aside and given.source.strip() == cells[i]["source"].strip():
            return True
        return slot_of.get(i) in asides

    places: dict[str, list[Place]] = {}
    training: set[int] = set()
    for name in exercises:
        place = found.exercises.get(name)
        own = tuple(i for i in place.cells if i in code) if place else ()
        if place and place.state != "not-located" and own:
            # A student who adds a cell below the exercise's check may mean it as their answer.
            headings = (i for i in found.given if i > own[-1] and cells[i]["cell_type"] != "code")
            end = min(*headings, *(i for i in slot_of if i > own[-1]), len(cells), len(cells))
            added = tuple(i for i in loose if own[-1] < i < end)
            places[name] = [own, own + added] if added else [own]
        else:
            # The answer may also share the cell of the exercise before it.
            earlier = slots[: slots.index(name)] if name in slots else []
            shared = [i for i in code if slot_of.get(i) in earlier][-1:]
            places[name] = [(i,) for i in sorted(loose[-_MOST_PLACES:] + shared)] or [own]
        if name in trained and places[name][0]:
            first, last = places[name][0][0], places[name][-1][-1]
            start = max((i for i in slot_of if i < first), default=-1)
            training.update(range(start + 1, last + 1))

    missing = _deleted_cells(cells, lesson, found.given, slot_of)
    ordered = [(after, j, CodeCell(-j - 1, lesson[j].source)) for j, after in missing.items()]
    given_code = {(), *(_lines_of_code(cell.source) for cell in lesson)}
    for i in code:
        source = cells[i]["source"]
        written = _lines_of_code(source) not in given_code
        cell = CodeCell(i + 1, source, is_optional(i), i in training, slot_of.get(i), written)
        ordered.append((i, -1, cell))
    return Plan(
        tuple(cell for *_, cell in sorted(ordered, key=lambda entry: entry[:2])),
        {
            name: tuple(tuple(i + 1 for i in place) for place in options if place)
            for name, options in places.items()
        },
        frozenset(trained),
    )


def cells_of(lesson: Sequence[Cell]) -> list[NotebookCell]:
    """A lesson, solved or not, as the notebook that a student would hand in."""
    return [
        {"cell_type": cell.kind, "source": cell.source, "attachments": {}, "outputs": []}
        | {"metadata": {"grader": {"exercise": cell.slot}} if cell.slot else {}}
        for cell in lesson
    ]


def _lines_of_code(source: str) -> tuple[str, ...]:
    lines = (line.rstrip() for line in source.splitlines() if not line.lstrip().startswith("#"))
    return tuple(line for line in lines if line not in ("", "pass", "..."))


def _with_retyped_answers(cells: Sequence[NotebookCell]) -> list[NotebookCell]:
    """An exercise's only cell is code, even if a stray key has made it a text cell."""

    def slot(cell: NotebookCell) -> str | None:
        own = cell["metadata"].get("grader")
        return str(own["exercise"]) if isinstance(own, dict) and "exercise" in own else None

    intact = {slot(cell) for cell in cells if cell["cell_type"] == "code"} | {None}
    return [cell if slot(cell) in intact else cell | {"cell_type": "code"} for cell in cells]


def _deleted_cells(
    cells: Sequence[NotebookCell],
    lesson: Sequence[Cell],
    given: dict[int, int],
    slot_of: dict[int, str],
) -> dict[int, int]:
    """The lesson's code cells that are gone or retyped, each with the cell that it follows."""
    slots = {cell.slot: j for j, cell in enumerate(lesson) if cell.slot}
    position = {j: i for i, j in given.items() if cells[i]["cell_type"] == lesson[j].kind}
    position |= {slots[slot]: i for i, slot in sorted(slot_of.items())}
    missing, last = {}, -1
    for j, cell in enumerate(lesson):
        last = position.get(j, last)
        if cell.kind == "code" and not (j in position or cell.slot or cell.aside):
            missing[j] = last
    return missing
