"""Moodle: the submissions zip and the grading worksheet in, and grades and feedback files out.

A folder is named `<name>_<participant number>_assignsubmission_file`, and a team's folder has the
group's name and id instead. The zip holds no times; the worksheet does.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.base.zips import zipped
from grader.gradebook.standing import Standing
from grader.lms.columns import GradeColumn, named_column
from grader.lms.downloads import (
    Download,
    Folder,
    ParsedName,
    fits,
    numbered_student,
    sort_by_student,
)
from grader.lms.sheets import Export, ExportRequest, GradeSheet, is_missing
from grader.lms.times import holds_time, read_time, read_time_after_words
from grader.roster import ClassSheet, heading, read_class_sheet
from grader.roster.student import Student

_NAME = re.compile(r"(.*?)(?:_(\d+))?_+assignsubmission_[a-z]+(?:_(.*))?", re.DOTALL)
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_STATUS_HEADINGS = ("status", "estado", "statut", "stato", "estat", "stav", "durum")
_NO = ("no", "nein", "non", "nao", "nee", "nej", "nie", "tidak")
_UPLOAD_GRADES = (
    "Upload moodle-grades.csv first, with 'Upload grading worksheet'. Tick 'Allow updating records "
    "that have been modified more recently in Moodle than in the spreadsheet': without it, Moodle "
    "skips rows and does not say so."
)
_UPLOAD_FEEDBACK = (
    "Upload moodle-feedback.zip last, with 'Upload multiple feedback files in a zip'."
)


def read(folder: Folder) -> Download | None:
    if _parse(folder.name):
        folder = folder.from_outside()
    return sort_by_student("moodle", folder, _parse) if fits(folder, _parse) else None


def _parse(name: str) -> ParsedName | None:
    if found := _NAME.fullmatch(name):
        return ParsedName(numbered_student("moodle", found[1], found[2] or ""), found[3] or "")
    return None


@dataclass(frozen=True)
class WorksheetRow:
    """What the grading worksheet says of one student. Times are on Moodle's clock."""

    student: Student
    submitted: datetime | None = None
    due: datetime | None = None
    """The student's extension, or else the due date that Moodle shows for them."""
    draft: bool = False
    unread: str = ""
    """A time or a status that could not be read, and that may change the mark."""


def read_worksheet(path: Path) -> list[WorksheetRow]:
    """The rows of a grading worksheet. Any other class list gives none."""
    listed = read_class_sheet(path)
    return list(_Worksheet(listed).rows().values()) if listed.system == "moodle" else []


class _Worksheet:
    """Finds the columns by their order and their cells, because every header is translated.

    The order is: identifier, name, other identity fields, status, three dates if any student has
    an override, group, marker, grade, maximum, workflow state, whether the grade can be changed,
    time of the submission, typed text, time of the grade, and feedback comments.
    """

    def __init__(self, listed: ClassSheet) -> None:
        self._students = listed.students
        self._header = [heading(cell) for cell in listed.sheet.rows[listed.header]]
        rows = {n: listed.sheet.rows[n] for n in listed.students}
        self._cells = [
            {n: "".join(row[i : i + 1]).strip() for n, row in rows.items()}
            for i in range(len(self._header))
        ]
        columns = range(1, len(self._header))
        timed = [i for i in columns if self._all(i, lambda cell: cell == "-" or holds_time(cell))]
        # Every student's grade may be the same too, but the maximum comes after it.
        maximums = [i for i in columns if i < max(timed, default=i + 1) and self._is_maximum(i)]
        self.maximum = max(maximums, default=None)
        self.status = self._find_status(self.maximum or len(self._header))
        last = [i for i in timed if i > (self.maximum or self.status or 0)][-2:]
        self.submitted = self._headed("lastmodifiedsubmission") or (last[0] if last[1:] else None)
        self.graded = self._headed("lastmodifiedgrade") or max(last, default=None)

    def rows(self) -> dict[int, WorksheetRow]:
        statuses, times, dues = map(self._column, (self.status, self.submitted, self._find_due()))
        # A status is a list such as `Submitted for grading - Graded - Extension granted until: …`.
        parts = {n: re.split(r"\s+-(?:\s+|$)", status) for n, status in statuses.items()}
        drafts = {n for n in parts if parts[n][0].endswith((")", "）"))}
        unclear = _unusual({n: parts[n][0] for n in parts if times[n] and n not in drafts})
        rows = {}
        for n, student in self._students.items():
            due = next(filter(holds_time, parts[n][1:]), dues[n])
            row = WorksheetRow(
                student, read_time(times[n]), read_time_after_words(due), n in drafts
            )
            texts = ((times[n], row.submitted), (due, row.due), (unclear.get(n), None))
            rows[n] = replace(row, unread="; ".join(t for t, value in texts if t and not value))
        return rows

    def _column(self, index: int | None) -> dict[int, str]:
        cells = self._cells[index] if index else dict.fromkeys(self._students, "")
        return {n: "" if cell == "-" else cell for n, cell in cells.items()}

    def _all(self, index: int, test: Callable[[str], object]) -> bool:
        return all(map(test, self._cells[index].values()))

    def _headed(self, *headings: str) -> int | None:
        return next((i for i, cell in enumerate(self._header) if cell in headings), None)

    def _is_maximum(self, index: int) -> bool:
        values = set(self._cells[index].values())
        return (
            len(values) == 1
            and bool(_NUMBER.fullmatch(values.pop()))
            and self._all(index - 1, lambda cell: cell in ("", "-") or _NUMBER.fullmatch(cell))
        )

    def _find_status(self, end: int) -> int | None:
        """The column of words whose cells hold a list, or else the first one after the name."""
        worded = [
            i
            for i in range(1, end)
            if self._all(i, lambda cell: "@" not in cell and re.match(r"[^\W\d]", cell))
            and not self._all(i, lambda cell: holds_time(cell) and " -" not in cell)
        ]
        lists = [i for i in worded if not self._all(i, lambda cell: " -" not in cell)]
        named = [i for i in worded if self._header[i] in _STATUS_HEADINGS]
        return next(iter(named[::-1] or lists or worded[1:] or worded), None)

    def _find_due(self) -> int | None:
        """The middle one of the three dates (opens, due, cut-off), or else the only other date."""
        if headed := self._headed("duedate"):
            return headed
        dates = [
            i
            for i in range((self.status or 0) + 1, self.submitted or 0)
            if self._all(i, lambda cell: cell in ("", "-") or holds_time(cell))
            and i + 1 != self.maximum
        ]
        return dates[1] if len(dates) >= 3 else next(iter(dates), None)


def _unusual(statuses: dict[int, str]) -> dict[int, str]:
    """The statuses of dated work that differ from the usual one, and so may mean a draft.

    Most languages end a draft's status with words in brackets; this is for those that do not.
    """
    counts = Counter(statuses.values())
    usual = {"Submitted for grading", *(s for s in counts if 2 * counts[s] > len(statuses))}
    return {n: status for n, status in statuses.items() if status not in usual}


def export(request: ExportRequest) -> Export:
    if request.sheet is None:
        feedback = _write_feedback(request, [])
        advice = (
            "No grades file: Moodle imports grades only in its own worksheet. Choose 'Download "
            "grading worksheet' in the assignment, and pass that file with `--sheet`."
        )
        return Export(feedback.files, [advice, *feedback.skipped])
    listed = read_class_sheet(request.sheet)
    if listed.system != "moodle":
        raise UsageError(f"{request.sheet} is not Moodle's grading worksheet: it has no id column.")
    worksheet, sheet = _Worksheet(listed), GradeSheet(request, request.sheet, listed)
    column = _grade_column(request, sheet, worksheet, min(listed.students))
    for n, row in worksheet.rows().items():
        if worksheet.submitted and heading(sheet.cell(n, worksheet.submitted - 1)) in _NO:
            sheet.skip(n, "the grade is locked in Moodle")
        elif n in sheet.owners and (reason := _contradiction(request, sheet.owners[n], row)):
            sheet.skip(n, reason)
    # The comments after the grade's time are left out, since a blank one would erase Moodle's.
    kept = range(len(sheet.header) if worksheet.graded is None else worksheet.graded + 1)
    grades = sheet.write(request.out / "moodle-grades.csv", column, kept)
    numbers = [(standing, listed.students[n].lms_id) for n, standing in sheet.owners.items()]
    feedback = _write_feedback(request, numbers)
    notes = [*sheet.notes, *feedback.skipped, _UPLOAD_GRADES, _UPLOAD_FEEDBACK]
    return Export([grades, *feedback.files], notes)


def _contradiction(request: ExportRequest, standing: Standing, row: WorksheetRow) -> str:
    """What the worksheet shows that the mark has not taken into account, if anything."""
    deadline = request.assignment.deadline
    if is_missing(standing):
        if row.unread or (row.submitted and not row.draft):
            return "the worksheet shows work or a date that has not been checked"
        return "their work is not due yet" if row.due and row.due > datetime.now() else ""
    if standing.override:
        return ""
    if standing.submitted:
        times = filter(None, (standing.submitted, *(other.submitted for other in standing.earlier)))
        if row.submitted and row.submitted > max(time.replace(tzinfo=None) for time in times):
            return "the worksheet shows newer work. Download the zip again, and check it"
        return ""
    # The zip was checked without the worksheet, so nothing was known of drafts and times.
    late = False
    if deadline and deadline.penalty_per_day and row.submitted:
        due = deadline.due.astimezone(deadline.time_zone) if deadline.due.tzinfo else deadline.due
        late = row.submitted > max(due.replace(tzinfo=None), row.due or datetime.min)
    if late or row.draft:
        return (
            f"the worksheet shows the work as {'late' if late else 'a draft'}. Check the zip again "
            f"with the worksheet as `--roster`"
        )
    return ""


def _grade_column(
    request: ExportRequest, sheet: GradeSheet, worksheet: _Worksheet, first_row: int
) -> GradeColumn:
    """A worksheet belongs to one assignment, and its grade stands just before the maximum."""
    if worksheet.maximum is None:
        raise UsageError(
            f"The grade in {request.sheet} is not out of a number of points. Give the assignment a "
            f"maximum grade in Moodle, and download the worksheet again."
        )
    header = sheet.header[worksheet.maximum - 1]
    maximum = sheet.cell(first_row, worksheet.maximum)
    column = GradeColumn(worksheet.maximum - 1, header, header, maximum)
    return named_column([column], request.column) if request.column else column


def _reports(standings: Sequence[Standing]) -> list[Standing]:
    """One for each student, but only one for a team that handed in as a Moodle group.

    Every member sees the team's report, so it shows no mark that was set for only some of them.
    """
    reports, teams = [], defaultdict(list)
    for standing in standings:
        if standing.team and standing.team.lms == "moodle":
            teams[standing.team].append(standing)
        else:
            reports.append(standing)
    for team, members in teams.items():
        shared = replace(members[0], student=team)
        if len({member.override for member in members}) > 1:
            earned = replace(shared, override=None, score=shared.result.score)
            shared = next((replace(m, student=team) for m in members if not m.override), earned)
        reports.append(shared)
    return reports


def _write_feedback(request: ExportRequest, listed: Iterable[tuple[Standing, str]]) -> Export:
    """Each report goes under the number that Moodle gave the submission, or else the worksheet."""
    numbers: dict[str, list[str]] = {}
    for standing, number in listed:
        numbers.setdefault(standing.student.id, []).append(number)
    reports = _reports(request.standings)
    for student in (standing.student for standing in reports):
        if student.lms == "moodle" and student.lms_id:
            numbers[student.id] = [student.lms_id]
    if not numbers:
        raise UsageError(
            "No student has a Moodle number. Download the assignment's grading worksheet, and "
            "pass that file with `--sheet`."
        )
    pages, notes = {}, []
    for standing in reports:
        student = standing.student
        if is_missing(standing):
            continue
        # Moodle splits the name at underscores, and ignores one that starts with a dot.
        name = re.sub(r"[\W_]+", " ", student.name or student.id)[:60].strip() or "Participant"
        for number in numbers.get(student.id, []):
            folder = f"{name}_{number}_assignsubmission_file_"
            pages[f"{folder}/feedback.html"] = request.page(standing).encode()
        if student.id not in numbers:
            notes.append(f"{student.id}: no feedback file; their Moodle number is not known.")
    write_atomically(target := request.out / "moodle-feedback.zip", zipped(pages))
    return Export([target], notes)
