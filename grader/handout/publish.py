"""`grader release`: check a handout, record its data, and write it out."""

from contextlib import suppress
from pathlib import Path

from grader.base.errors import UsageError, did_you_mean
from grader.base.files import write_atomically
from grader.base.i18n import Language
from grader.base.zips import read_zip, zipped
from grader.course import Course
from grader.data.load import preparation, require_same_preparation
from grader.handout.build import Handout, build
from grader.handout.cells import notebook, serialised
from grader.handout.leaks import find_leaks
from grader.handout.solution import answered, solution_file, solved
from grader.handout.versions import record_lesson
from grader.spec import Assignment
from grader.spec.checks import ExerciseCheck


def release(
    course: Course, assignment: Assignment, language: Language | None = None, confirm: bool = False
) -> Path:
    """Write `handouts/<id>/` and `handouts/<id>.zip`, and return the folder.

    `confirm` accepts data that differs from an earlier release's.
    """
    name = assignment.id
    handout = build(course, assignment, language)
    solution = solution_file(course, name)
    instructors = answered(solved(handout.cells, solution), course, name)
    _require_slots(handout)
    if assignment.has_model and not confirm:
        require_same_preparation(course, assignment)
        _require_same_data(course, handout)
    if leaks := find_leaks(course, handout):
        raise UsageError("\n".join([f"{name} was not released, because of a leak:", *leaks]))

    folder, archive = course.root / "handouts" / name, course.root / "handouts" / f"{name}.zip"
    # The record comes first, so that no handout goes unrecorded.
    if handout.dataset:
        course.record_release(name, handout.dataset.digest, preparation(assignment))
    else:
        course.record_release(name, "")
    record_lesson(course, name, handout.cells)
    if any(cell.answer for cell in instructors):
        write_atomically(solution.with_name("instructor.ipynb"), serialised(notebook(instructors)))
    for earlier in _listed_in(archive) - set(handout.files):
        (folder / earlier).unlink(missing_ok=True)
    handout.write(folder)
    write_atomically(archive, zipped({f"{name}/{k}": v for k, v in handout.files.items()}))
    return folder


def _require_slots(handout: Handout) -> None:
    slots = [cell.slot for cell in handout.cells if cell.slot]
    for check in handout.assignment.items:
        if isinstance(check, ExerciseCheck) and check.exercise not in slots:
            raise UsageError(
                f"{handout.assignment.folder / 'assignment.toml'}: the lesson has no slot "
                f"`{check.exercise}`. {did_you_mean(check.exercise, slots)}"
            )


def _require_same_data(course: Course, handout: Handout) -> None:
    """As its own last release, and as those of the assignments that share its data."""
    assert handout.dataset
    name, digest, releases = handout.assignment.id, handout.dataset.digest, course.releases()
    if releases.get(name) == digest:
        return
    owner = handout.assignment.data.same_as or name
    changed = [n for n in releases if releases[n] != digest and owner in (n, _owner(course, n))]
    if name in releases and name not in changed:
        changed.append(name)
    if changed:
        raise UsageError(
            f"The data of {name} is not what was released for {' and '.join(changed)}: the "
            f"`[data]` table, source or import has changed. Models from the earlier handouts would "
            f"be graded on other data, perhaps on their own training rows. Undo the change, or run "
            f"`grader release {name} --confirm`, do the same for any other assignment named here, "
            f"and give every student the new handouts."
        )


def _owner(course: Course, name: str) -> str | None:
    with suppress(UsageError):  # A fault in another spec is for its own release to report.
        return course.assignment(name).data.same_as
    return None


def _listed_in(archive: Path) -> set[str]:
    """What the last release wrote. Files that the instructor added since are left alone."""
    members = read_zip(archive.read_bytes()) if archive.is_file() else {}
    paths = [name.partition("/")[2] for name in members]
    return {path for path in paths if not {"", ".."} & set(path.split("/"))}
