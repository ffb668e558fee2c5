"""Blackboard: the assignment's zip in, and a Grade Center file out.

A file is named `<title>_<user name>_attempt_<time>_<the student's name for it>`. Each attempt has
a receipt, whose name ends in `.txt` right after the time.
"""

import re
from contextlib import suppress
from datetime import datetime

from grader.base.archives import first_bytes, tidy
from grader.base.errors import Refusal
from grader.base.files import decode_text
from grader.lms.columns import GradeColumn
from grader.lms.downloads import Download, Folder, ParsedName, fits, sort_by_student
from grader.lms.sheets import Export, ExportRequest, GradeSheet, marks_without_sheet, write_rows
from grader.roster import read_class_sheet
from grader.roster.student import Student
from grader.tables.rows import as_text

_NAME = re.compile(r"(.+_.+?)_[^\W\d_]+_(\d{4}(?:-\d\d){5})(?:_(.+)|(\.txt)|)", re.DOTALL)
_RECEIPT = re.compile(r"[^:\n]+: *(.*) \((.+)\)\s*$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(.+?)(?: ?\[[^\[\d]*(\d[\d.,]*)?[^\[]*\])? ?\|\d+")


def read(folder: Folder) -> Download | None:
    title, people = _title_and_people(folder)

    def parse(part: str) -> ParsedName | None:
        if not (match := _NAME.fullmatch(part)):
            return None
        name, user = people.get(match[1], ("", match[1].removeprefix(title)))
        try:
            submitted = datetime.strptime(match[2], "%Y-%m-%d-%H-%M-%S")
        except ValueError:
            return None
        student = Student(user, name, "blackboard", user, username=user)
        return ParsedName(student, match[3] or "", submitted)

    return sort_by_student("blackboard", folder, parse) if fits(folder, parse) else None


def _title_and_people(folder: Folder) -> tuple[str, dict[str, tuple[str, str]]]:
    """The title that starts every name, and the name and user name for each `<title>_<user>`.

    Both halves may hold underscores. The receipts tell them apart. Without any, the title is the
    start that all names share and that leaves most user names of the roster, and else the longest.
    """
    matches = [(m, entry) for entry in folder.entries if (m := _NAME.fullmatch(entry.parts[0]))]
    stems = {match[1] for match, _ in matches}
    first = min(stems, default="")
    starts = [first[: i + 1] for i, letter in enumerate(first) if letter == "_"]
    shared = [start for start in starts if all(stem.startswith(start) for stem in stems)]

    def listed(start: str) -> int:
        users = (Student(stem.removeprefix(start)) for stem in stems)
        return sum(bool(folder.known.directory.positions(user)[1]) for user in users)

    title = max(reversed(shared), key=listed, default="")
    people = {}
    for match, entry in matches:
        with suppress(Refusal, UnicodeError):
            text = decode_text(first_bytes(entry).partition(b"\n")[0])[0] if match[4] else ""
            if (line := _RECEIPT.match(text)) and match[1].endswith(f"_{line[2]}"):
                people[match[1]] = tidy(line[1]), line[2]
                title = match[1].removesuffix(line[2])
    return title, people


def export(request: ExportRequest) -> Export:
    target = request.out / "blackboard-grades.csv"
    if request.sheet is None:
        title = request.column or request.assignment.title
        marks, notes = marks_without_sheet(request, "Blackboard", lambda s: (s.username,))
        rows = [["Username", title], *([student.username, mark] for student, mark in marks)]
        write_rows(target, (map(as_text, row) for row in rows), quote_all=True)
        advice = (
            f"Blackboard will add `{title}` as a new text column that counts for nothing. To fill "
            f"in an existing column instead, use `--sheet`."
        )
        return Export([target], [*notes, advice])
    listed = read_class_sheet(request.sheet)
    sheet = GradeSheet(request, request.sheet, listed)
    columns = [
        GradeColumn(i, header, match[1], match[2] or "")
        for i, header in enumerate(sheet.header)
        if (match := _ASSIGNMENT.fullmatch(header))
    ]
    column, delimiter = sheet.choose(columns), ","
    if listed.sheet.delimiter == "\t":  # Blackboard calls tab-separated text `.xls`.
        target, delimiter = target.with_suffix(".xls"), "\t"
    sheet.write(target, column, range(columns[0].index), delimiter=delimiter, quote_all=True)
    return Export([target], sheet.notes)
