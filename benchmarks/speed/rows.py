"""The rows of the table. Each yields the commands to time, its yardstick first."""

import csv
import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from zipfile import ZipFile

from benchmarks.speed import notebooks, tuning
from benchmarks.speed.classes import (
    CLASSES,
    LARGE_CLASS,
    LARGE_COUNT,
    WORK,
    class_folder,
    fresh_course,
    inputs_file,
)
from benchmarks.speed.measure import Run, measure
from grader.handout.build import build
from grader.handout.versions import record_lesson

HERE = Path(__file__).parent
SCRATCH = WORK / "scratch"
GRADER = Path(sys.executable).with_name("grader")
TERM = ("trains", "mnist-dense", "iris")
MANUAL_ITEM = '\n[[checks]]\nmanual = "report"\npoints = 3\n'
API = "import grader, sys; grader.check(grader.Course.find(), sys.argv[1:2], sys.argv[2])"


@dataclass(frozen=True)
class Timing:
    what: str
    once: Callable[[], Run]
    yardstick: bool = False
    note: Callable[[], str] = str
    on_request: bool = False
    """Too slow to time unless `--plain` asks for it."""


@dataclass(frozen=True)
class Row:
    title: str
    target: str
    timings: Callable[[], Iterator[Timing]]
    needs: tuple[str, ...]
    """The classes that must have been built."""
    repeats: int = 1


def _submissions(name: str, count: int) -> Path:
    folder = WORK / "subsets" / f"{name}-{count}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path in sorted(class_folder(name).iterdir())[:count]:
        os.link(path, folder / path.name)
        path.read_bytes()  # Every contender finds the files in the page cache.
    return folder


def _in_new_course(*command: object) -> Run:
    """An empty gradebook, and so no stored predictions."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    return measure(list(command), fresh_course(SCRATCH).root)


def warm_up() -> None:
    """Have Python and Jinja compile what an installed grader has already, after its first run."""
    _in_new_course(GRADER, "check", _submissions("iris", 1), "-a", "iris")


def _statuses(assignment: str, count: int) -> str:
    with (SCRATCH / "reports" / assignment / "grades.csv").open(encoding="utf-8-sig") as file:
        found = Counter(row["status"] for row in csv.DictReader(file))
    if found["passed"] + found["failed"] != count:
        raise SystemExit(f"Not all {count} models ran, so the time means nothing: {found}")
    return f"{found['passed']} of {count} passed"


def _plain_script(folder: Path, assignment: str) -> Run:
    return measure([sys.executable, HERE / "plain.py", folder, inputs_file(assignment)], WORK)


def _grader(folder: Path, assignment: str, count: int) -> Iterator[Timing]:
    for what, command in (
        ("grader check", [GRADER, "check", folder, "-a", assignment]),
        ("Python API", [sys.executable, "-c", API, folder, assignment]),
    ):
        once = partial(_in_new_course, *command)
        yield Timing(what, once, note=partial(_statuses, assignment, count))


def _whole_class(name: str) -> Iterator[Timing]:
    count, assignment = CLASSES[name].count, CLASSES[name].assignment
    folder = _submissions(name, count)

    def tuned() -> Run:
        return tuning.run_script(name, tuning.quickest(name))

    def setting() -> str:
        return "{}, batches of {}".format(*tuning.quickest(name))

    yield Timing("tuned script", tuned, yardstick=True, note=setting)
    yield from _grader(folder, assignment, count)
    yield Timing("plain script", partial(_plain_script, folder, assignment), on_request=True)


def _one_submission() -> Iterator[Timing]:
    folder = _submissions("trains", 1)
    yield Timing("plain script", partial(_plain_script, folder, "trains"), yardstick=True)
    yield from _grader(next(folder.iterdir()), "trains", 1)


def _unchanged() -> Iterator[Timing]:
    command = [GRADER, "check", _submissions("trains", 200), "-a", "trains"]
    _in_new_course(*command)
    note = partial(_statuses, "trains", 200)
    yield Timing("grader check", partial(measure, command, SCRATCH), note=note)


def _growth() -> Iterator[Timing]:
    for count in (500, 1000, 2000, LARGE_COUNT):
        check = next(_grader(_submissions(LARGE_CLASS, count), "iris", count))
        yield Timing(f"grader check, {count} files", check.once, note=check.note)


def _commands(*lines: str) -> Iterator[Timing]:
    for line in lines:
        yield Timing(f"grader {line}", partial(_in_new_course, GRADER, *line.split()))


def _notebooks(train: bool) -> Iterator[Timing]:
    """Every run stops the benchmark unless it gives each student the expected mark."""
    count, tools = notebooks.OPTIONS.count, notebooks.TOOLS
    quicker = notebooks.quicker()
    for name in sorted(tools if notebooks.OPTIONS.both else [quicker], key=quicker.__ne__):
        once = partial(tools[name], train, count)
        yield Timing(f"{name}, {count} notebooks", once, yardstick=name == quicker)
    yield Timing(f"grader check, {count} notebooks", partial(notebooks.ours, train, count))


def _canvas_gradebook(count: int) -> Path:
    """What an instructor downloads from Canvas, to have it filled in."""
    lines = [
        "Student,ID,SIS User ID,SIS Login ID,Section,Classifying irises (101)",
        "    Points Possible,,,,,10.00",
        *(f'"Number{n}, Student",{10_000 + n},,student{n:04},A,' for n in range(count)),
    ]
    path = SCRATCH / "canvas.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


def _graded_large_class() -> None:
    """Make a course with the large class and a manual item. Its models are run only once ever."""
    kept, book = WORK / f"{LARGE_CLASS}.sqlite", SCRATCH / ".grader" / "gradebook.sqlite"
    if not kept.exists():
        _in_new_course(GRADER, "check", class_folder(LARGE_CLASS), "-a", "iris")
        _statuses("iris", LARGE_COUNT)
        book.rename(kept)
    shutil.rmtree(SCRATCH, ignore_errors=True)
    course = fresh_course(SCRATCH)
    shutil.copy(kept, book)
    with (SCRATCH / "assignments" / "iris" / "assignment.toml").open("a") as spec:
        spec.write(MANUAL_ITEM)
    record_lesson(course, "iris", build(course, course.assignment("iris")).cells)  # As released.


def _large_class_commands(count: int = LARGE_COUNT) -> Iterator[Timing]:
    """Each run changes a mark or writes a file anew, so that no repeat finds its work done."""
    _graded_large_class()
    measure([GRADER, "check", "-a", "iris"], SCRATCH)
    marks, canvas = cycle((1, 2, 3)), _canvas_gradebook(count)

    def override() -> Run:
        mark = next(marks)
        return measure(
            [GRADER, "override", "iris", "student0001", mark, "--reason", "Oral"], SCRATCH
        )

    def export(*options: object) -> Run:
        out = SCRATCH / "exported"
        shutil.rmtree(out, ignore_errors=True)
        return measure([GRADER, "export", "iris", "--out", out, *options], SCRATCH)

    def import_marks(students: int) -> Run:
        mark, sheet = next(marks), SCRATCH / "marks.csv"
        comment = os.urandom(8).hex()
        rows = (f"student{n:04},report,{mark},{comment} {n},marker\n" for n in range(students))
        sheet.write_text("student,item,points,comment,marker\n" + "".join(rows))
        return measure([GRADER, "marks", "import", "iris", sheet, "--replace"], SCRATCH)

    note = partial(_statuses, "iris", count)
    for students in (count, 5):
        once = partial(import_marks, students)
        yield Timing(f"grader marks import, {students:,} rows", once, note=note)
    yield Timing("grader override", override)
    yield Timing("grader export --to canvas", partial(export, "--to", "canvas", "--sheet", canvas))
    yield Timing("grader export --to xlsx", partial(export, "--to", "xlsx"))


def _term(count: int = 300) -> Iterator[Timing]:
    """A third of a term: an assignment each on the trains, MNIST and Iris data.

    A class with too few models is repeated. Each file is made distinct by its zip comment, so that
    the gradebook cannot share what it stores between students. It shares nothing between
    assignments, so three on each data set take three times the room.
    """

    def check(name: str) -> Run:
        folder = WORK / "subsets" / "term"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for number, model in enumerate(islice(cycle(sorted(class_folder(name).iterdir())), count)):
            with ZipFile(shutil.copy(model, folder / f"student{number:04}.keras"), "a") as copy:
                copy.comment = str(number).encode()
        run = measure([GRADER, "check", folder, "-a", CLASSES[name].assignment], SCRATCH)
        shutil.rmtree(folder)
        return run

    def size(assignment: str) -> str:
        files = (SCRATCH / ".grader").glob("gradebook.sqlite*")
        megabytes = sum(file.stat().st_size for file in files) / 1e6
        return f"{_statuses(assignment, count)}; the gradebook now takes {megabytes:.1f} MB"

    shutil.rmtree(SCRATCH, ignore_errors=True)
    fresh_course(SCRATCH)
    for name in TERM:
        assignment = CLASSES[name].assignment
        note = partial(size, assignment)
        yield Timing(f"grader check -a {assignment}", partial(check, name), note=note)


def _class_row(name: str, title: str, target: str) -> tuple[str, Row]:
    return name, Row(f"{CLASSES[name].count} {title}", target, partial(_whole_class, name), (name,))


_TRAINS = ("trains",)
ROWS = dict(
    [
        _class_row("trains", "trains models, about 60% below the bar", "2×, aim 4×"),
        _class_row("mnist-dense", "dense MNIST models", "2×, aim 3×"),
        _class_row("mnist-cnn", "MNIST CNNs", "2×, aim 3×"),
        _class_row("cifar10-cnn", "CIFAR-10 CNNs", "2×, aim 3×"),
        _class_row("cats-dogs-cnn", "cats-and-dogs CNNs", "2×, aim 3×"),
        _class_row("mobilenet", "models on a MobileNetV2 base", "2×, aim 3×"),
        _class_row("recurrent", "recurrent MNIST models", "3×, aim 5×"),
        _class_row("attention", "attention MNIST models", "3×, aim 5×"),
        _class_row("text", "SMS models, pooled embeddings and LSTMs", "3×, aim 5×"),
        _class_row("iris", "Iris models", "1.8×, aim 3×"),
        _class_row("keras-engine", "ConvLSTMs, which need the Keras engine", "0.7×, aim 1×"),
    ]
) | {
    "one": Row("One trains submission", "4×, aim 6×", _one_submission, _TRAINS, 5),
    "unchanged": Row("200 unchanged files again", "1.5 s", _unchanged, _TRAINS, 5),
    "growth": Row("Up to 5,000 Iris models", "linear time; 400 MB", _growth, (LARGE_CLASS,)),
    "amend": Row(
        "Commands on 5,000 students", "2 s, aim 1 s", _large_class_commands, (LARGE_CLASS,), 3
    ),
    "term": Row("A third of a term's gradebook, 3 × 300 students", "none", _term, TERM),
    "start": Row("Starting", "0.3 s, aim 0.15 s", partial(_commands, "--help", "list"), _TRAINS, 9),
    "release": Row("A handout", "3 s, aim 1.5 s", partial(_commands, "release trains"), _TRAINS, 3),
    "notebooks-train": Row("Notebooks that train", "15×, aim 30×", partial(_notebooks, True), ()),
    "notebooks-plain": Row("Notebooks that do not train", "4×", partial(_notebooks, False), ()),
}
