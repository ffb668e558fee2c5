"""Brightspace: the assignment's zip in, and a grade import file out.

A folder is named `<user id>-<assignment id> - <name> - <time>`. A file outside a folder adds
` - <the student's name for it>`. The user id appears in none of Brightspace's sheets.
"""

import re
from dataclasses import replace

from grader.lms.columns import GradeColumn
from grader.lms.downloads import (
    Download,
    Folder,
    ParsedName,
    fits,
    numbered_student,
    sort_by_student,
)
from grader.lms.sheets import Export, ExportRequest, GradeSheet, marks_without_sheet, write_rows
from grader.lms.times import read_time
from grader.roster import heading, read_class_sheet
from grader.tables.rows import as_text

_NAME = re.compile(r"(\d+)-\d+ - (.+?) - ([^-]*\d{4}.*?)(?: - (.+))?", re.DOTALL)
_ASSIGNMENT = re.compile(r"(.+) Points Grade(?: <(?:.*?MaxPoints:([\d.,]+))?.*>)?")
_NOT_MARKS = ("orgdefinedid", "username", "lastname", "firstname", "email", "endoflineindicator")


def read(folder: Folder) -> Download | None:
    if _parse(folder.name):
        folder = folder.from_outside()
    if not fits(folder, _parse):
        return None
    download = sort_by_student("brightspace", folder, _parse)
    return replace(
        download,
        strays=[entry for entry in download.strays if entry.shown != "index.html"],
        own_files=download.own_files + [e for e in download.strays if e.shown == "index.html"],
    )


def _parse(name: str) -> ParsedName | None:
    if not (match := _NAME.fullmatch(name)):
        return None
    student, time = numbered_student("brightspace", match[2], match[1]), read_time(match[3])
    return ParsedName(student, match[4] or "", time, "" if time else match[3])


def export(request: ExportRequest) -> Export:
    target = request.out / "brightspace-grades.csv"
    if request.sheet is None:
        title = request.column or request.assignment.title
        marks, notes = marks_without_sheet(request, "Brightspace", lambda s: (s.number, s.username))
        rows = [
            ["OrgDefinedId", "Username", f"{title} Points Grade", "End-of-Line Indicator"],
            *([student.number, student.username, mark, "#"] for student, mark in marks),
        ]
        write_rows(target, (map(as_text, row) for row in rows))
        advice = (
            f"Brightspace needs a grade item called `{title}`, out of "
            f"{request.out_of or request.assignment.max_score:g}. If yours has another maximum, "
            f"use `--sheet` or `--out-of`."
        )
        return Export([target], [*notes, advice])
    sheet = GradeSheet(request, request.sheet, read_class_sheet(request.sheet))
    columns = [
        GradeColumn(i, header, match[1], match[2] or "")
        for i, header in enumerate(sheet.header)
        if (match := _ASSIGNMENT.fullmatch(header))
    ]
    kept = [i for i, header in enumerate(sheet.header) if heading(header) in _NOT_MARKS]
    return Export([sheet.write(target, sheet.choose(columns), kept)], sheet.notes)
