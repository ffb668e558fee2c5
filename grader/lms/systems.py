"""The table of systems. To add one, write its module and give it a row here."""

from collections.abc import Callable
from dataclasses import dataclass

from grader.base.errors import UsageError
from grader.lms import blackboard, brightspace, canvas, forms, gradescope, moodle, workbook
from grader.lms.downloads import Download, Folder
from grader.lms.sheets import Export, ExportRequest, require_current_overrides


@dataclass(frozen=True)
class System:
    read: Callable[[Folder], Download | None] | None
    """Sorts a folder by student, or returns None if this system did not make it."""
    export: Callable[[ExportRequest], Export] | None
    """Writes the files that this system imports."""


# Downloads are tried in this order, so the systems with the most distinctive names come first.
SYSTEMS = {
    "gradescope": System(gradescope.read, None),
    "moodle": System(moodle.read, moodle.export),
    "brightspace": System(brightspace.read, brightspace.export),
    "blackboard": System(blackboard.read, blackboard.export),
    "canvas": System(canvas.read, canvas.export),
    "forms": System(forms.read, None),
    "xlsx": System(None, workbook.export),
}


def read_download(folder: Folder) -> Download | None:
    """The folder's files sorted by student, if an LMS named them."""
    readings = (system.read(folder) for system in SYSTEMS.values() if system.read)
    return next(filter(None, readings), None)


def export(system: str, request: ExportRequest) -> Export:
    """Write the files that `system` imports."""
    writers = {name: row.export for name, row in SYSTEMS.items() if row.export}
    if system not in writers:
        raise UsageError(f"Cannot export to `{system}`. Choose from {', '.join(writers)}.")
    require_current_overrides(request)
    done = writers[system](request)
    blanks = [
        f"{standing.student.id}: no mark, as the status is `{standing.result.status}`."
        for standing in request.standings
        if standing.score is None
    ]
    return Export(done.files, blanks + done.skipped)
