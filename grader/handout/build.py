"""Assembling a handout in memory."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from grader.base.cells import Cell
from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.base.i18n import Language, Message, format_number
from grader.base.model import Shape
from grader.base.zips import npz, zipped
from grader.course import Course
from grader.data.dataset import Dataset
from grader.data.load import data_owner, load_dataset, provenance
from grader.exercises.suite import tested_exercises
from grader.handout.cells import notebook, serialised
from grader.handout.data_files import DataFiles, public_arrays
from grader.handout.figures import lesson_figures
from grader.handout.guidance import guided, outline
from grader.handout.kit import exercise_members, kit_members
from grader.handout.lesson import render_lesson
from grader.scoring.wording import rubric
from grader.spec import Assignment

HANDOUT_FILES = "handout_files"
"""The folder of an assignment whose files students receive as they are."""

_HELD_OUT = "held_out.npz"


@dataclass(frozen=True, eq=False)
class Handout:
    assignment: Assignment
    dataset: Dataset | None
    """None where no model is handed in."""
    cells: tuple[Cell, ...]
    files: dict[str, bytes]
    """All that a student receives, the notebook included, by path."""
    copied: tuple[str, ...] = ()
    """Which of those files are the instructor's own: the lesson's figures, and `HANDOUT_FILES`."""

    def write(self, folder: Path) -> None:
        for name, content in self.files.items():
            write_atomically(folder / name, content)


@dataclass(frozen=True)
class DataFacts:
    """`data` in a lesson: sizes and credits, never an example."""

    train: int
    validation: int
    held_out: int
    practice: int
    input_shape: Shape
    inputs: str
    """The kind of input, as `data.inputs` names it."""
    pictures: bool
    public: bool
    imported: bool
    credit: str


def build(course: Course, assignment: Assignment, language: Language | None = None) -> Handout:
    """Nothing here reads a solution, and the lesson is given only public examples."""
    chosen = language or assignment.language
    if chosen not in get_args(Language):
        raise UsageError(f"The language is one of {', '.join(get_args(Language))}, not {chosen}.")
    dataset = load_dataset(course, assignment) if assignment.has_model else None
    kit = f"{assignment.id}_selfcheck.zip"
    files, data = DataFiles({}, (), ()), None
    if dataset:
        origin = provenance(course, assignment)
        files = DataFiles(
            public_arrays(dataset), assignment.classes, origin.columns, dataset.input_kind
        )
        data = DataFacts(
            train=len(dataset.train),
            validation=len(dataset.validation),
            held_out=len(dataset.held_out or ()),
            practice=len(dataset.practice or ()),
            input_shape=dataset.input_shape,
            inputs=dataset.input_kind.name,
            pictures=dataset.input_kind.name == "pictures",
            public=origin.public,
            imported=origin.imported is not None,
            credit=origin.credit,
        )
    context = {
        "assignment": assignment,
        "data": data,
        "files": files,
        "kit": kit,
        "language": chosen,
        "number": lambda value, style=",": format_number(value, style, chosen),
        "rubric": rubric(assignment),
    }
    layouts = course.root / "student_template"
    lesson = render_lesson(assignment.folder, layouts, chosen, context)
    cells = tuple(_with_prompt(cell, chosen) for cell in lesson)
    if assignment.backend != "tensorflow":
        cells = _with_backend(cells, assignment.backend)
    if dataset and assignment.takes_table:
        _add_held_out_inputs(files, dataset, cells, layouts)
    tested = tested_exercises(assignment.folder)
    cells = tuple(guided(cells, tested, chosen))
    members = kit_members(assignment, dataset, outline(cells))
    own = {
        f"{assignment.id}.ipynb": serialised(notebook(cells)),
        kit: zipped(members | exercise_members(assignment, cells, tested)),
    }
    owner = data_owner(course, assignment) if dataset else assignment
    source = owner.folder / (owner.data.source or "assignment.toml")
    copied = handout_files(assignment.folder, files.contents | own)
    copied |= lesson_figures(cells, [assignment.folder, layouts], source, files.contents | copied)
    return Handout(assignment, dataset, cells, copied | files.contents | own, tuple(copied))


def handout_files(assignment_folder: Path, taken: Container[str] = ()) -> dict[str, bytes]:
    """The contents of `HANDOUT_FILES` by path. Hidden files and Python's caches stay behind."""
    folder, found = assignment_folder / HANDOUT_FILES, {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if any(part.startswith((".", "__pycache__")) for part in name.split("/")):
            continue
        if name in taken:
            raise UsageError(f"The handout has a {name} of its own. Rename {path}.")
        if path.is_symlink():
            raise UsageError(f"{path} is a link. Put a copy of what students should get there.")
        if path.is_file():
            found[name] = path.read_bytes()
    return found


def _with_prompt(cell: Cell, language: Language) -> Cell:
    if cell.slot:
        prompt = f"# {Message('Your code goes here.').render(language)}\n"
    elif cell.answer:
        prompt = f"*{Message('Write your answer here.').render(language)}*"
    else:
        return cell
    return replace(cell, source=f"{cell.source}\n{prompt}".lstrip())


def _with_backend(cells: tuple[Cell, ...], backend: str) -> tuple[Cell, ...]:
    """Keras reads its back end on import, so the first code cell sets it, whatever the layout."""
    first = next((cell for cell in cells if cell.kind == "code"), None)
    choice = f'import os\n\nos.environ["KERAS_BACKEND"] = "{backend}"\n\n'
    return tuple(replace(c, source=choice + c.source) if c is first else c for c in cells)


def _add_held_out_inputs(
    files: DataFiles, dataset: Dataset, cells: tuple[Cell, ...], layouts: Path
) -> None:
    """An example's id is its place in the held-out set, whose order says nothing of its label."""
    if not any(_HELD_OUT in cell.source for cell in cells):
        raise UsageError(
            f"The handout never mentions {_HELD_OUT}, so its layout predates `hand_in`. Delete "
            f"{layouts / 'handout.md.j2'} and run `grader init` to get the present one."
        )
    assert dataset.held_out is not None
    x = dataset.held_out.x
    files.contents[_HELD_OUT] = npz({"id": np.arange(len(x)), "x": x})
