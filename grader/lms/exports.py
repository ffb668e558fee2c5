"""Which files each system gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.errors import UsageError
from grader.lms.feedback import write_feedback
from grader.lms.filling import fill_in
from grader.lms.fresh import write_fresh
from grader.lms.workbook import write_workbook
from grader.people import Standing
from grader.spec import Assignment

_SYSTEMS = ("moodle", "canvas", "blackboard", "brightspace", "xlsx")


@dataclass(frozen=True)
class Export:
    files: list[Path]
    skipped: list[str]
    """Who got no mark and why, and anything else to know before uploading."""


def export(
    assignment: Assignment,
    standings: Sequence[Standing],
    system: str,
    out: Path,
    sheet: Path | None,
    page: Callable[[Standing], str],
    column: str | None = None,
) -> Export:
    """Write into the folder `out`. `column` names the one to fill in `sheet`, where in doubt."""
    if system not in _SYSTEMS:
        raise UsageError(f"Cannot export to `{system}`. Choose from {', '.join(_SYSTEMS)}.")
    ungraded = [
        f"{s.student.id}: no mark, as the status is `{s.result.status}`."
        for s in standings
        if s.score is None
    ]
    if system == "xlsx":
        if sheet:
            raise UsageError("`--sheet` is for an LMS's own file; `xlsx` writes a new workbook.")
        return Export([write_workbook(out / "grades.xlsx", assignment, standings)], ungraded)
    files, target = [], out / f"{system}-grades.csv"
    if sheet:
        target, notes = fill_in(Path(sheet), target, system, assignment, standings, column)
        files.append(target)
    elif system == "moodle":
        notes = [
            "No grades file: Moodle imports grades only in its own worksheet. Choose 'Download "
            "grading worksheet' in the assignment, and pass that file with `--sheet`."
        ]
    else:
        notes = write_fresh(target, system, assignment, standings, column or assignment.title)
        files.append(target)
    if system == "moodle":
        files.append(feedback := out / "moodle-feedback.zip")
        notes += write_feedback(feedback, standings, page, sheet)
    return Export(files, ungraded + notes)
