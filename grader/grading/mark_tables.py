"""`grader marks export` and `grader marks import`: marking in a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from grader.base.errors import UsageError, did_you_mean
from grader.course import Course
from grader.gradebook import Book, Exported, journal, lock, open_gradebook
from grader.gradebook.marks import Mark
from grader.grading.edits import find_student
from grader.grading.marking import require_points, work_for
from grader.grading.publish import Graded, Publisher
from grader.grading.standings import ClassList, no_garbage_collection
from grader.spec import Assignment
from grader.spec.checks import Item, ManualCheck
from grader.tables import values
from grader.tables.rows import CsvValue, as_text, read_sheet, write_csv

COLUMNS = ("student", "item", "points", "comment", "marker")
_OTHER_HEADINGS = {"comments": "comment", "feedback": "comment", "question": "item"}
_OTHER_HEADINGS |= {"score": "points", "mark": "points", "grader": "marker"}
_REPLACE = "pass `--replace`"
_MOST_SUGGESTIONS = 10
"""Finding the nearest name takes a look at the whole class, so later rows get none."""


@dataclass(frozen=True)
class Imported:
    marks: int
    """How many are new or changed."""
    graded: Graded


@dataclass(frozen=True)
class _Row:
    number: int
    student: str = ""
    item: str = ""
    points: str = ""
    comment: str = ""
    marker: str = ""
    overflows: bool = False
    """Whether it has more cells than the header."""


@no_garbage_collection()
def export_marks(course: Course, assignment: str, path: Path | None = None) -> Path:
    """Write a row for each mark that was given, and one with blank points for each that waits."""
    spec = _with_items(course, assignment)
    path = Path(path or course.root / "reports" / assignment)
    path = path if path.suffix and not path.is_dir() else path / "marks.csv"
    with open_gradebook(course) as database:
        classlist = ClassList(book := Book(database, assignment), spec)
        rows: list[list[CsvValue]] = []
        exported: dict[str, Exported] = {}
        for check in spec.items:
            listed = {work.student.id: (key, work) for key, work in work_for(classlist, check)}
            for key in classlist.people.team_of:  # A member may have a mark of their own.
                work = classlist.items(key).work(check)
                if (own := classlist.items(key).mark(check, work.stamp)) and own.student.id == key:
                    listed[key] = key, replace(work, student=own.student)
            for student, (key, work) in listed.items():
                items = classlist.items(key)
                mark = replace(items, student=work.student).mark(check, work.stamp)
                points = classlist.rubrics[check.item].points(mark)
                if mark and points is not None:
                    rows.append([student, check.item, points, mark.comment, mark.marker])
                elif isinstance(check, ManualCheck) or items.result(check)[0].pending:
                    if work.state == "missing":
                        continue
                    rows.append([student, check.item, None, "", ""])
                record = exported.setdefault(student, Exported(work.student, {}))
                record.stamps[check.item] = work.stamp
        _keep_unimported(path, rows)
        write_csv(path, COLUMNS, rows)
        with database.transaction():
            for student, record in exported.items():
                book.exported.put(student, record)
    return path


@no_garbage_collection()
def import_marks(
    course: Course, assignment: str, path: Path, *, overwrite: bool = False, out: Path | None = None
) -> Imported:
    """Add a table's marks to those already given. If any row is wrong, nothing changes.

    With `overwrite`, the table's marks stand even where they disagree with earlier ones.
    """
    spec, path = _with_items(course, assignment), Path(path)
    rows = [row for row in _read(path) if row.points or row.comment or row.overflows]
    with open_gradebook(course) as database, lock(course, "reports"):
        book, publisher = Book(database, assignment), Publisher(course, spec, out)
        database.outlast_power_cuts()
        with database.transaction():  # So that nobody marks between the comparing and the saving.
            classlist = ClassList(book, spec)
            marks = _Importer(classlist, path, overwrite).marks(rows)
            people = classlist.people
            marked = {mark.student.id for mark in marks}
            students = [
                k for k in people.students if not marked.isdisjoint((k, people.uploader(k)))
            ]
            if marks:
                journal.begin(
                    database, journal.Action.of("marks import", (assignment,), course, out)
                )
            for mark in marks:
                book.put_mark(mark)
        before = [classlist.standing(key) for key in students]
        classlist.read_decisions()
        return Imported(len(marks), publisher.publish(classlist, before, students)[0])


class _Importer:
    def __init__(self, classlist: ClassList, path: Path, overwrite: bool) -> None:
        self.classlist, self.path, self.overwrite = classlist, path, overwrite
        self.checks = {
            _plain(check.name): check for check in classlist.assignment.items if check.name
        }
        self.checks |= {_plain(check.item): check for check in classlist.assignment.items}
        self.exported = classlist.book.exported.all()
        self.given: dict[tuple[str, str], list[Mark]] = defaultdict(list)
        for mark in classlist.marks.values():
            self.given[mark.item, mark.student.id].append(mark)

    def marks(self, rows: list[_Row]) -> list[Mark]:
        """Those that are new or changed. Raises one error that names every row that is wrong."""
        problems: dict[int, str] = {}
        found: dict[str, tuple[_Row, Mark, str]] = {}
        for row in rows:
            try:
                mark, key = self._mark(row, suggest=len(problems) < _MOST_SUGGESTIONS)
                first_row, first, _ = found.setdefault(mark.key, (row, mark, key))
                if first.points != mark.points:
                    raise UsageError(
                        f"{_disagreement(mark, first.points, first.marker)} in row "
                        f"{first_row.number}. Keep one of the rows."
                    )
                if first is not mark:
                    found[mark.key] = first_row, _with_both_comments(first, mark), key
            except UsageError as error:
                problems[row.number] = str(error).strip()
        marks = []
        for row, mark, key in found.values():
            try:
                if change := self._change(mark, key):
                    marks.append(replace(change, marker=change.marker or self.path.name))
            except UsageError as error:
                problems[row.number] = str(error)
        if problems:
            lines = [f"  Row {number}: {problems[number]}" for number in sorted(problems)]
            raise UsageError("\n".join([f"Nothing was imported from {self.path}.", *lines]))
        return marks

    def _mark(self, row: _Row, suggest: bool) -> tuple[Mark, str]:
        """Also returns a student whose mark it is: the one named, or a member of the team."""
        people = self.classlist.people
        if row.overflows:
            raise UsageError("It has more cells than the header. Put text with commas in quotes.")
        if not row.student:
            raise UsageError("It names no student.")
        check = self._check(row.item)
        student = people.students.get(row.student)
        student = student or find_student(people.directory, row.student, suggest)
        if not row.points:
            raise UsageError("It has a comment, but no points.")
        readings = (values.number(row.points, mark) for mark in (".", ","))
        points = min((p for p in readings if p is not None), key=abs, default=None)
        if points is None or not row.points[-1].isdigit():
            raise UsageError(f"`{row.points}` is not a number of points, such as 2 or 1.5.")
        require_points(check, points)
        key = people.sharing(student.id)[0] if student.id in people.teams else student.id
        work = self.classlist.items(key).work(check)
        if work.state == "unread":
            raise UsageError(f"The work of {student.id} has not been read yet. Check it again.")
        if self.classlist.is_held(key) and work.state != "none":
            raise UsageError(f"Answer the question that holds {student.id} first.")
        mark = Mark(
            student,
            check.item,
            work.stamp,
            round(points, 2),
            comment=row.comment,
            marker=row.marker,
        )
        return mark, key

    def _check(self, name: str) -> Item:
        items = self.classlist.assignment.items
        manual = [check for check in items if isinstance(check, ManualCheck)]
        if check := self.checks.get(_plain(name)) or (not name and len(manual) == 1 and manual[0]):
            return check
        hint = did_you_mean(name, [check.item for check in items])
        raise UsageError(f"There is no item `{name}`. {hint}" if name else "It names no item.")

    def _change(self, mark: Mark, key: str) -> Mark | None:
        """The mark to store, or None if the row says nothing new."""
        check, student = self.checks[_plain(mark.item)], mark.student
        items = replace(self.classlist.items(key), student=student)
        present = items.mark(check, mark.work)
        points = self.classlist.rubrics[mark.item].points(present)
        if present and points == mark.points:
            if mark.comment in present.comment and mark.marker != present.marker:
                return None
            if mark.comment in ("", present.comment):
                return None
            if mark.marker != present.marker and not self.overwrite:
                return _with_both_comments(mark, present)
            return mark
        if self.overwrite:
            return mark
        if self._is_for_earlier_work(mark, items.uploader.id):
            raise UsageError(
                f"{student.id} has handed in other work for `{mark.item}` since this was exported "
                f"or marked. Export again and mark the new work, or {_REPLACE}."
            )
        if present and points is not None:
            history = self.classlist.book.mark_history.of(mark.item, student.id)
            outdated = any(_says_the_same(mark, old) for old in history if old.work == mark.work)
            if outdated or not mark.marker or mark.marker.casefold() != present.marker.casefold():
                raise UsageError(
                    f"{_disagreement(mark, points, present.marker)} on {present.when:%Y-%m-%d}. "
                    f"Delete the row to keep that, or {_REPLACE}."
                )
        return mark

    def _is_for_earlier_work(self, mark: Mark, uploader: str) -> bool:
        exported = self.exported.get(mark.student.id) or self.exported.get(uploader)
        if exported and mark.item in exported.stamps:
            return exported.stamps[mark.item] != mark.work
        given = self.given[mark.item, mark.student.id]
        return any(_says_the_same(mark, old) for old in given if old.work != mark.work)


def _says_the_same(a: Mark, b: Mark) -> bool:
    return (a.points, a.comment) == (b.points, b.comment)


def _with_both_comments(mark: Mark, other: Mark) -> Mark:
    comments = dict.fromkeys(filter(None, (mark.comment, other.comment)))
    markers = dict.fromkeys(filter(None, (mark.marker, other.marker)))
    return replace(mark, comment="\n".join(comments), marker=", ".join(markers))


def _disagreement(mark: Mark, points: float | None, marker: str) -> str:
    return (
        f"{mark.marker or 'This row'} gives {mark.student.id} {mark.points:g} for `{mark.item}`, "
        f"but {marker or 'someone'} gave {points:g}"
    )


def _with_items(course: Course, assignment: str) -> Assignment:
    if not (spec := course.assignment(assignment)).items:
        raise UsageError(
            f"`{assignment}` has nothing for a person to mark. Add a `[[checks]]` table with "
            f'`manual = "NAME"` and `points` to its assignment.toml.'
        )
    return spec


def _read(path: Path) -> Iterator[_Row]:
    """The rows below the header, which may stand under a title and have other columns too."""
    columns: dict[str, int] = {}
    header: list[str] = []
    for number, cells in read_sheet(path).rows.items():
        if cells == header:  # Two tables were pasted together.
            continue
        if columns:
            found = {name: _unescaped(cells[i]) for name, i in columns.items() if i < len(cells)}
            yield _Row(number, **found, overflows=any(map(str.strip, cells[len(header) :])))
            continue
        names = [_plain(cell) for cell in cells]
        names = [n if _OTHER_HEADINGS.get(n, n) in names else _OTHER_HEADINGS[n] for n in names]
        if {"student", "points"} <= set(names):
            if twice := [name for name in COLUMNS if names.count(name) > 1]:
                raise UsageError(f"{path} has two columns for `{twice[0]}`. Keep one.")
            columns, header = {name: names.index(name) for name in COLUMNS if name in names}, cells
    if not columns:
        raise UsageError(
            f"{path} has no header with the columns {', '.join(COLUMNS)}. "
            f"`grader marks export` writes a table to fill in."
        )


def _keep_unimported(path: Path, rows: list[list[CsvValue]]) -> None:
    """An earlier export that someone has filled in is renamed, and not overwritten."""
    if not path.exists():
        return
    known = {(student, item, points, comment) for student, item, points, comment, _ in rows}
    with suppress(UsageError):
        filled = (row for row in _read(path) if row.points or row.comment)
        if all(
            (r.student, r.item, values.number(r.points, "."), r.comment) in known for r in filled
        ):
            return
    path.rename(path.with_stem(f"{path.stem}-{datetime.now():%Y%m%d-%H%M%S-%f}"))


def _plain(name: str) -> str:
    return values.tidy(name).casefold()


def _unescaped(cell: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running it as a formula."""
    return (cell[1:] if as_text(cell[1:]) == cell else cell).replace("\r\n", "\n").strip()
