"""The class's grades as an Excel workbook."""

import io

from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.lms.sheets import Export, ExportRequest
from grader.report.records import grades_table


def export(request: ExportRequest) -> Export:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font

    if request.sheet or request.out_of:
        raise UsageError("`--sheet` and `--out-of` are for an LMS; `xlsx` writes a new workbook.")
    target, standings = request.out / "grades.xlsx", request.standings
    header, rows = grades_table(request.assignment, list(standings))
    details = ("email", "username", "number")
    for row, standing in zip(rows, standings, strict=True):
        row += [getattr(standing.student, detail) for detail in details]
    book = Workbook()
    sheet = book.active
    sheet.title = "Grades"
    sheet.append([*header, *details])
    widths = [len(name) for name in (*header, *details)]
    for i, values in enumerate(rows, 2):
        for j, value in enumerate(values):
            if isinstance(value, str) and value:
                cell = sheet.cell(i, j + 1, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
                cell.data_type = "s"  # Or else a leading `=` makes it a formula.
                widths[j] = max(widths[j], len(value))
            elif value not in (None, ""):
                sheet.cell(i, j + 1, value)
    for cell, width in zip(sheet[1], widths, strict=True):
        cell.font = Font(bold=True)
        sheet.column_dimensions[cell.column_letter].width = min(width, 50) + 4
    sheet.freeze_panes = "B2"
    sheet.auto_filter.ref = sheet.dimensions
    buffer = io.BytesIO()
    book.save(buffer)
    write_atomically(target, buffer.getvalue())
    return Export([target], [])
