"""The rules that every export of marks follows, so that an upload can only add right marks.

A file holds one column of marks, and a row only for each student who gets one: an LMS takes a
blank or an old cell as a change. A zero is written only where nothing could contradict it.
"""

import codecs
import csv
import io
import math
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.gradebook.standing import Standing
from grader.lms.columns import GradeColumn, assignment_column, named_column
from grader.roster import ClassSheet, match
from grader.roster.questions import Answers
from grader.roster.student import Student
from grader.spec import Assignment
from grader.tables.values import DecimalMark, decimal_mark, number

_NO_MARK = ("", "-", "needs grading", "needs marking", "in progress")
_EXCUSED = ("ex", "exempt")


@dataclass(frozen=True)
class ExportRequest:
    """A class's marks, and how the instructor wants them written."""

    assignment: Assignment
    standings: Sequence[Standing]
    out: Path
    """The folder to write into."""
    page: Callable[[Standing], str]
    """Gives a student's report, as HTML."""
    sheet: Path | None = None
    """The grade sheet that was downloaded from the LMS."""
    column: str | None = None
    out_of: float | None = None
    """The assignment's maximum in the LMS, where no sheet states it."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """The titles of the course's other assignments, by id."""
    answers: Answers = field(default_factory=dict)
    """What the instructor has said about who is who."""
    undecided: bool = False
    """Whether any work waits for the instructor to answer a question."""

    def __post_init__(self) -> None:
        if self.out_of is not None and not 0 < self.out_of < math.inf:
            raise UsageError(f"`--out-of` must be a number above 0, not {self.out_of:g}.")

    def scaled(self, score: float, maximum: float) -> float:
        return round(score * maximum / (self.assignment.max_score or maximum), 2)


@dataclass(frozen=True)
class Export:
    files: list[Path]
    skipped: list[str]
    """Who got no mark and why, and anything else to know before uploading."""


def require_current_overrides(request: ExportRequest) -> None:
    """Stop if a mark was set by hand before the student's present file arrived."""
    lines = []
    for standing in request.standings:
        if standing.override and standing.override.outdated:
            command = f"grader override {request.assignment.id} {shlex.quote(standing.student.id)}"
            earned, kept = standing.result.score, standing.override.score
            worth = "has no score" if earned is None else f"is worth {earned:g}"
            lines.append(
                f"{standing.student.id}: the mark of {kept:g} predates a newer file, which "
                f"{worth}.\n"
                f"  To keep it: {command} {kept:g} --reason {shlex.quote(standing.override.reason)}"
                f"\n  To use the file's mark: {command} --clear"
            )
    if lines:
        raise UsageError("\n".join(["Nothing was exported. Decide on these marks first.", *lines]))


def is_missing(standing: Standing) -> bool:
    """Whether the student handed in nothing, and has no mark set by hand."""
    return standing.result.status == "missing" and standing.override is None


def is_awaited(standing: Standing) -> bool:
    """Whether the student has handed in nothing, and has an extension that still runs."""
    due = standing.extension
    return is_missing(standing) and due is not None and due > datetime.now(UTC)


class GradeSheet:
    """A sheet from an LMS, with its rows matched to the graded students.

    A system's module may call `skip`, and then calls `write`.
    """

    def __init__(self, request: ExportRequest, path: Path, listed: ClassSheet) -> None:
        self._request, self._path, self._listed = request, path, listed
        self._zeros_withheld = "some work waits for an answer" if request.undecided else ""
        self._skipped: dict[int, str] = {}
        self.header = [cell.strip() for cell in listed.sheet.rows[listed.header]]
        self.notes: list[str] = []
        self.owners: dict[int, Standing] = {}
        """Whose each row is, by row number."""
        self._match_rows()

    def cell(self, row: int, index: int) -> str:
        return "".join(self._listed.sheet.rows[row][index : index + 1]).strip()

    def skip(self, row: int, reason: str) -> None:
        """Give this row no mark."""
        self._skipped[row] = reason

    def choose(self, columns: list[GradeColumn]) -> GradeColumn:
        """The column that the instructor named, or else the one that is surely the assignment's."""
        request, spec = self._request, self._request.assignment
        if request.column:
            column = named_column(columns, request.column)
        else:
            column = assignment_column(columns, spec.id, {**request.titles, spec.id: spec.title})
            if others := self._other_marks(column):
                raise UsageError(
                    f"The column `{column.header}` already holds other marks, for {others} of the "
                    f"graded students. To replace them, add "
                    f"`--column {shlex.quote(column.header)}`."
                )
        self.notes.append(f"The marks are in the column `{column.header}`.")
        return column

    def _marks(self, column: GradeColumn) -> dict[int, str]:
        """The text to enter in each row that gets a mark."""
        point, maximum = self._scale(column)
        marks, withheld = {}, 0
        for row, standing in sorted(self.owners.items()):
            if standing.score is None:
                continue
            score = self._request.scaled(standing.score, maximum)
            who, old, new = standing.student.id, self.cell(row, column.index), written(score)
            before, missing = number(old, point), is_missing(standing)
            if row in self._skipped:
                self.notes.append(f"{who}: no mark, as {self._skipped[row]}.")
            elif old.lower() in _EXCUSED or (missing and old not in ("", "-")):
                if before != score:
                    status = standing.result.status
                    self.notes.append(f"{who}: `{old}` was kept, in place of {new} ({status}).")
            elif self._zeros_withheld and not standing.score and not standing.override:
                withheld += 1
            else:
                marks[row] = new.replace(".", point)
                if old.lower() not in _NO_MARK and before != score:
                    self.notes.append(f"{who}: {new} replaces {old}.")
                if score > maximum:
                    self.notes.append(f"{who}: {new} is above the maximum, and may be ignored.")
        if withheld:
            self.notes.append(f"Zeros left out, as {self._zeros_withheld}: {withheld}.")
        self.notes += scaling_notes(self._request, maximum)
        return marks

    def write(
        self,
        target: Path,
        column: GradeColumn,
        kept: Iterable[int],
        below_header: Iterable[list[str]] = (),
        delimiter: str = ",",
        quote_all: bool = False,
    ) -> Path:
        """Write the `kept` columns and the column of marks, in the encoding of the download."""
        marks, indexes = self._marks(column), sorted({*kept, column.index})
        rows = [dict(enumerate(row)) for row in (self.header, *below_header)]
        rows += [
            dict(enumerate(self._listed.sheet.rows[n])) | {column.index: marks[n]} for n in marks
        ]
        table = [[row.get(i, "") for i in indexes] for row in rows]
        with self._path.open("rb") as stream:
            wide = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        encoding = "utf-16" if wide else "utf-8-sig"
        # Even a wrongly guessed code page gives back the bytes that it was guessed from.
        if self._listed.sheet.code_page:
            encoding = self._listed.sheet.code_page
            self.notes.append(
                f"{self._path} is not in UTF-8, so neither is {target.name}. If the LMS refuses "
                f"it, download the sheet again, and export without saving it in a spreadsheet."
            )
        write_rows(target, table, delimiter, quote_all, encoding)
        return target

    def _match_rows(self) -> None:
        """Work is matched first, so that no zero takes a row that some work could belong to."""
        numbers, rows = list(self._listed.students), list(self._listed.students.values())
        request = self._request
        worked = [standing for standing in request.standings if not is_missing(standing)]
        found = match([standing.student for standing in worked], rows, request.answers)
        for standing in worked:
            who = standing.student.id
            self.owners |= {numbers[i]: standing for i in found.lines.get(who, [])}
            if who not in found.lines:
                names = " or ".join(rows[i].id for i in found.doubtful.get(who, [])[:5])
                why = f"this could be {names}" if names else "not in the sheet"
                self.notes.append(f"{who}: no mark; {why}.")
                self._zeros_withheld = "some work matches no row of the sheet"
        if worked and not (self.owners or request.undecided):
            raise UsageError(
                f"None of the graded students is in {self._path}. Is it the sheet of this "
                f"assignment? {' '.join(self.notes[:3])}"
            )
        missing = {s.student.id: s for s in request.standings if is_missing(s)}
        unused = match([s.student for s in missing.values()], rows, request.answers, missing)
        for who, lines in unused.lines.items():
            for i in lines:
                self.owners.setdefault(numbers[i], missing[who])
                if is_awaited(self.owners[numbers[i]]):
                    self.skip(numbers[i], "their work is not due yet")
        for i in found.held:
            self.skip(numbers[i], "other work may be theirs")
        if found.questions:
            self.notes.append(
                f"Some rows stay blank until it is clear whose work is whose. For the questions, "
                f"run `grader check -a {request.assignment.id} --roster "
                f"{shlex.quote(str(self._path))}`."
            )
        if absent := len(rows) - len(self.owners):
            self.notes.append(f"Rows of the sheet with no student in the gradebook: {absent}.")

    def _other_marks(self, column: GradeColumn) -> int:
        """Words count too, as they may be a letter grade or Canvas's `complete`."""
        point, maximum = self._scale(column)
        return sum(
            (old := self.cell(row, column.index)).lower() not in (*_NO_MARK, *_EXCUSED)
            and number(old, point) != self._request.scaled(standing.score, maximum)
            for row, standing in self.owners.items()
            if standing.score is not None and not is_missing(standing) and row not in self._skipped
        )

    def _scale(self, column: GradeColumn) -> tuple[DecimalMark, float]:
        """The decimal separator that the column uses, and its maximum."""
        cells = [column.maximum, *(self.cell(row, column.index) for row in self._listed.students)]
        point = decimal_mark(cells) or ("," if self._listed.sheet.delimiter == ";" else ".")
        if column.maximum.endswith((",000", ".000")):  # These are decimals, not thousands.
            point = "," if column.maximum.endswith(",000") else "."
        stated, given = number(column.maximum, point), self._request.out_of
        if column.maximum and not stated:
            raise UsageError(
                f"The column `{column.header}` is not out of a number of points (its maximum is "
                f"`{column.maximum[:40]}`). Give it one in the LMS, and download the sheet again."
            )
        if stated and given and stated != given:
            raise UsageError(
                f"The sheet says that `{column.header}` is out of {stated:g}, not {given:g}."
            )
        if not (maximum := stated or given):
            raise UsageError(
                f"The sheet does not say what `{column.header}` is out of. Give the maximum that "
                f"it has in the LMS, such as `--out-of {self._request.assignment.max_score:g}`."
            )
        return point, maximum


def marks_without_sheet(
    request: ExportRequest, system: str, ids: Callable[[Student], tuple[str, ...]]
) -> tuple[list[tuple[Student, str]], list[str]]:
    """The marks for a new file, and notes. `ids` gives what `system` knows a student by.

    Missing work gets no zero, since the LMS may hold a mark or an excuse that cannot be seen here.
    """
    maximum = request.out_of or request.assignment.max_score or 1
    worked = [standing for standing in request.standings if not is_missing(standing)]
    claims = Counter(ids(standing.student) for standing in worked)
    known, notes = [], []
    for standing in worked:
        student = standing.student
        if not any(ids(student)):
            notes.append(f"{student.id}: no mark; their {system} id is not known.")
        elif claims[ids(student)] > 1:
            notes.append(f"{student.id}: no mark; another submission has the same id.")
        else:
            known.append(standing)
    if not known:
        raise UsageError(
            f"No graded student has an id that {system} knows. Download its gradebook, and pass "
            f"that file with `--sheet`."
        )
    unsettled = request.undecided or len(known) < len(worked)
    scored = [(s, s.score) for s in known if s.score is not None]
    marks = [
        (standing.student, written(request.scaled(score, maximum)))
        for standing, score in scored
        if score or standing.override or not unsettled
    ]
    if withheld := len(scored) - len(marks):
        notes.append(f"Zeros left out, as some work is unmatched or held: {withheld}.")
    if missing := len(request.standings) - len(worked):
        notes.append(f"Students with no work, who get a zero only with `--sheet`: {missing}.")
    return marks, notes + scaling_notes(request, maximum)


def scaling_notes(request: ExportRequest, maximum: float) -> list[str]:
    own = request.assignment.max_score
    return [f"Scaled from {own:g} points to {maximum:g}."] * (own != maximum)


def written(score: float) -> str:
    return f"{score:.2f}".rstrip("0").rstrip(".")


def write_rows(
    target: Path,
    rows: Iterable[Iterable[str]],
    delimiter: str = ",",
    quote_all: bool = False,
    encoding: str = "utf-8",
) -> None:
    out = io.StringIO()
    dialect = "unix" if quote_all else "excel"
    csv.writer(out, dialect, delimiter=delimiter, lineterminator="\r\n").writerows(rows)
    text = out.getvalue()
    plain = text.isascii() and encoding != "utf-16"  # Then a byte order mark would add nothing.
    write_atomically(target, text.encode("ascii" if plain else encoding, "replace"))
