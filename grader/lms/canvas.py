"""Canvas: `submissions.zip` in, and a gradebook file out.

A file is named `<name>_[LATE_]<user id>_<attachment id>_<the student's name for it>`. A team's
file has the team's name and the id of one member.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from grader.base.errors import UsageError
from grader.lms.columns import GradeColumn
from grader.lms.downloads import (
    Download,
    Folder,
    Known,
    ParsedName,
    fits,
    numbered_student,
    sort_by_student,
)
from grader.lms.sheets import (
    Export,
    ExportRequest,
    GradeSheet,
    marks_without_sheet,
    write_rows,
    written,
)
from grader.roster import heading, read_class_sheet
from grader.roster.identity import SHORT_NUMBER, squashed
from grader.roster.questions import Choice, Question
from grader.roster.student import Student
from grader.tables.rows import as_text

_IDS = re.compile(
    r"(?=_(LATE_|late_)?([1-9]\d*)_(?:([1-9]\d*)_(.+)|((?:text|link)\.html))$)", re.DOTALL
)
_ANONYMOUS = re.compile(r"(LATE_)?anon_([A-Za-z0-9]{5})_(?:(\d+)_)?(.+)", re.DOTALL)
_DATED = re.compile(r"\D*_20\d\d_\d\d?_\d\d?[_.]")
_ASSIGNMENT = re.compile(r"(.+) \(\d+\)")
_POINTS_POSSIBLE = "    Points Possible"
_POINTS_ONLY = (
    "If Canvas's preview shows `complete` in place of a mark, cancel the upload and set the "
    "assignment to display its grade as points. A Complete/Incomplete column keeps no partial mark."
)
_QUESTION, _NOT_CANVAS = "canvas-user:", "none"

_Readings = dict[str, list[ParsedName]]
"""For each file's name, the ways in which it may be read."""


def read(folder: Folder) -> Download | None:
    readings = {name: found for name in folder.tops if (found := _readings(name))}
    # People put numbers in names too: dates, layer sizes, and their own student numbers.
    files = [readings[name] for name in folder.files if name in readings and not _DATED.match(name)]
    if not fits(folder, readings.get, strays=1) or _hold_student_numbers(files, folder.known):
        return None
    is_sure = _is_download(folder, files)
    if not (is_sure or _may_be_numbered_teams(folder, files)):
        return None
    readings = _narrowed(readings, folder.known, is_sure)

    def parse(name: str) -> ParsedName | None:
        found = readings[name] if name in readings else _readings(name)
        return found[0] if len(found) == 1 else None

    download = sort_by_student("canvas", folder, parse)
    unclear = {name: found for name, found in readings.items() if len(found) > 1}
    if unclear and folder.known.answers.get(_which_id(unclear).key) != _NOT_CANVAS:
        return download.asking(_which_id(unclear), lambda entry: entry.parts[0] in unclear)
    return download if download.uploads else None


def _hold_student_numbers(files: list[list[ParsedName]], known: Known) -> bool:
    """In `sheet_3_20231234_net.keras`, the roster shows that the second number is a person."""
    return len({found[0].student for found in files}) <= 1 and all(
        known.directory.positions(Student(reading.receipt))[1]
        for found in files
        for reading in found
    )


def _is_download(folder: Folder, files: list[list[ParsedName]]) -> bool:
    """A `LATE` flag or the roster shows it. So do personal names, each with an id of its own."""
    known = folder.known
    for reading in (reading for found in files for reading in found):
        is_listed = _has_listed_id(reading, known) or _has_listed_name(reading, known)
        if reading.late or (is_listed and _has_long_id(reading)):
            return True
    return not all(folder.is_generic(found[0].student.name) for found in files) and any(
        _one_name_each(found[end].student for found in files) for end in (0, -1)
    )


def _may_be_numbered_teams(folder: Folder, files: list[list[ParsedName]]) -> bool:
    """`project_101_3108_88413_net.keras` may be Canvas's name, or just a student's own."""
    return not folder.enclosed and all(any(map(_has_long_id, found[1:])) for found in files)


def _has_long_id(reading: ParsedName) -> bool:
    return len(reading.student.lms_id) > SHORT_NUMBER


def _has_listed_name(reading: ParsedName, known: Known) -> bool:
    return squashed(reading.student.name) in known.names


def _has_listed_id(reading: ParsedName, known: Known) -> bool:
    return ("canvas", reading.student.lms_id) in known.accounts


def _one_name_each(students: Iterable[Student]) -> bool:
    distinct = set(students)
    return len({student.lms_id for student in distinct}) == len(distinct)


def _readings(name: str) -> list[ParsedName]:
    """Each way to find the two ids in a name, from left to right."""
    if match := _ANONYMOUS.fullmatch(name):
        student = Student(f"anon_{match[2]}", "", "canvas", match[2])
        return [ParsedName(student, match[4], late=bool(match[1]), receipt=match[3] or "")]
    readings = []
    for match in _IDS.finditer(name):
        student = numbered_student("canvas", name[: match.start()], match[2])
        file, late = match[4] or match[5], bool(match[1])
        readings.append(ParsedName(student, file, late=late, receipt=match[3] or ""))
        if late and (len(readings) == 1 or match[1].isupper()):  # The flag shows where ids start.
            return readings[-1:]
    return readings


def _narrowed(readings: _Readings, known: Known, is_download: bool) -> _Readings:
    """Both a team's name and a student's file name may hold numbers, as in `team_2_3109_88414_1_a`.

    Three things tell which are the ids: the roster's ids, its names, and the attachment numbers of
    the other files. Where they contradict each other, every reading stays.
    """
    if all(len(found) == 1 for found in readings.values()):
        return readings
    said = {value for key, value in known.answers.items() if key.startswith(_QUESTION)}

    def agreed(found: list[ParsedName], receipts: Sequence[float] = ()) -> list[ParsedName]:
        signs = (
            [r for r in found if _has_listed_id(r, known)],
            [r for r in found if _has_listed_name(r, known)],
            [r for r in found if any(_is_near(r, receipt) for receipt in receipts)],
        )
        return [r for r in found if all(r in sign for sign in signs if sign)] or found

    readings = {n: [r for r in rs if r.student.id in said] or rs for n, rs in readings.items()}
    options = list(map(agreed, readings.values()))
    if sure := [int(r[0].receipt) for r in options if len(r) == 1 and r[0].receipt]:
        receipts: Sequence[float] = [median(sure)]
    else:
        receipts = _possible_receipts(options) if is_download else []
    return {name: agreed(found, receipts) for name, found in readings.items()}


def _possible_receipts(readings: list[list[ParsedName]]) -> list[int]:
    """The numbers of one file that can be its attachment's, given what follows for the others."""

    def is_possible(receipt: int) -> bool:
        near = [[r.student for r in found if _is_near(r, receipt)] for found in readings]
        students = {student for found in near if len(found) == 1 for student in found}
        namesakes = len(students) > 1 and len({student.name for student in students}) == 1
        return 2 * sum(map(bool, near)) > len(near) and _one_name_each(students) and not namesakes

    files = [found for found in readings if all(r.receipt for r in found)]
    tried = (int(reading.receipt) for reading in min(files, key=len, default=[]))
    return [receipt for receipt in tried if is_possible(receipt)]


def _is_near(reading: ParsedName, receipt: float) -> bool:
    """Attachments are numbered in order of upload across the whole site, so those of one download
    lie close together. Typed text has no such number."""
    return not reading.receipt or receipt / 2 < int(reading.receipt) < receipt * 2


def _which_id(unclear: _Readings) -> Question:
    """About one file only, since its attachment number then settles the others."""
    name = min(unclear)
    choices = [
        Choice(r.student.id, f"The user {r.student.lms_id}, for {r.student.name}, with {r.file}")
        for r in unclear[name]
    ]
    return Question(
        _QUESTION + _readings(name)[-1].student.id,
        f"Which Canvas user handed in {name}? Files that wait for this: {len(unclear)}. "
        f"Checking them again with Canvas's gradebook export as `--roster` usually answers it too.",
        tuple(sorted({r.student.id for found in unclear.values() for r in found})),
        (*choices, Choice(_NOT_CANVAS, "None: Canvas did not name these files")),
    )


def export(request: ExportRequest) -> Export:
    target = request.out / "canvas-grades.csv"
    if request.sheet is None:
        return _new_file(request, target)
    listed = read_class_sheet(request.sheet)
    if listed.system != "canvas":
        raise UsageError(f"{request.sheet} is not Canvas's gradebook export: it has no ID column.")
    sheet = GradeSheet(request, request.sheet, listed)
    # The last row above the students holds the maximums, under a label that is translated.
    first = min(listed.students)
    above = [n for n in listed.sheet.rows if listed.header < n < first]
    points = [sheet.cell(above[-1], i) if above else "" for i in range(len(sheet.header))]
    columns = [
        GradeColumn(i, header, match[1], points[i] if re.search(r"\d", points[i]) else "")
        for i, header in enumerate(sheet.header)
        if (match := _ASSIGNMENT.fullmatch(header))
    ]
    column = sheet.choose(columns)
    # Canvas posts every cell that differs from its own, so no other assignment may be in the file.
    headings = [heading(cell) for cell in sheet.header]
    identity = headings.index("section") + 1 if "section" in headings else columns[0].index
    below = [[f"    {points[0]}", *points[1:]]] if column.maximum else []
    delimiter = ";" if listed.sheet.delimiter == ";" else ","
    sheet.write(target, column, range(identity), below, delimiter)
    return Export([target], [*sheet.notes, _POINTS_ONLY])


def _new_file(request: ExportRequest, target: Path) -> Export:
    if (maximum := request.out_of) is None:
        raise UsageError(
            "Canvas keeps the maximum that an assignment already has, so the marks must be scaled "
            "to it. Pass its gradebook export with `--sheet`, or give the maximum, such as "
            f"`--out-of {request.assignment.max_score:g}`."
        )
    title = request.column or request.assignment.title
    marks, notes = marks_without_sheet(request, "Canvas", _ids)
    rows = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", title],
        [_POINTS_POSSIBLE, "", "", "", "", written(maximum)],
        *([student.name, *_ids(student), "", mark] for student, mark in marks),
    ]
    write_rows(target, (map(as_text, row) for row in rows))
    advice = f"Canvas will look for an assignment called `{title}`, or offer to create it."
    return Export([target], [*notes, advice, _POINTS_ONLY])


def _ids(student: Student) -> tuple[str, ...]:
    if student.lms == "canvas" and student.lms_id.isdigit():
        return student.lms_id, "", ""
    return "", student.number, student.username
