"""A whole course in one zip file, and back."""

import shutil
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from grader.base.errors import GraderError, UsageError
from grader.base.zips import unzip, zip_files
from grader.course import CONTENT, Course
from grader.gradebook import assignments_in, gradebook_path, lock, open_gradebook

_SET_ASIDE = "replaced"


def backup(course: Course, path: Path | None = None) -> Path:
    """Everything that grading depends on, the secret included. Only its owner can read the file."""
    name = f"{course.root.name}-{datetime.now():%Y%m%d-%H%M%S}.backup.zip"
    path = path / name if path and path.is_dir() else path or course.root / name
    course.secret()
    course.keep_out_of_git()
    path.parent.mkdir(parents=True, exist_ok=True)
    book = gradebook_path(course)
    with open_gradebook(course) as database, TemporaryDirectory(dir=path.parent) as scratch:
        draft, copy = Path(scratch, "draft.zip"), Path(scratch, book.name)
        database.copy_to(copy)
        draft.touch(0o600)
        members = {book.relative_to(course.root): copy}
        for file in _files(course):
            if not file.name.startswith(book.name) and Path(scratch) not in file.parents:
                members[file.relative_to(course.root)] = file
        zip_files(draft, members)
        return draft.replace(path)


def restore(path: Path, root: Path, *, replace: bool = False) -> Course:
    """Unpack a backup into `root`. Whatever it displaces is kept under `.grader/replaced/`."""
    root.mkdir(parents=True, exist_ok=True)
    course = Course(root.resolve())
    private = course.private
    with lock(course, "run"), TemporaryDirectory(dir=private) as scratch:
        _unpack(path, incoming := Course(Path(scratch)))
        if _has_grades(course) and not replace:
            raise UsageError(
                f"{course.root} has a gradebook of its own. Restore into an empty folder, or pass "
                f"`--replace` to set it aside."
            )
        if _would_lose_a_release(course, incoming) and not replace:
            raise UsageError(
                f"{course.root} has released handouts with a secret or data that this backup does "
                f"not hold, and could no longer grade them. Restore into an empty folder, or pass "
                f"`--replace` to set them aside."
            )
        course.keep_out_of_git()
        aside = private / _SET_ASIDE / f"{datetime.now():%Y%m%d-%H%M%S-%f}"
        kept = {incoming.root, aside.parent, private / ".gitignore", *private.glob("*.lock")}
        displaced = set(private.iterdir()) - kept
        if course.releases_file.exists():  # It would describe a secret that is no longer here.
            displaced.add(course.releases_file)
        for entry in displaced:
            _move(entry, aside / entry.relative_to(course.root))
        for file in _files(incoming):
            relative = file.relative_to(incoming.root)
            target = course.root / relative
            if target.is_file() and target.read_bytes() != file.read_bytes():
                _move(target, aside / relative)
            _move(file, target)
    return course


def _would_lose_a_release(course: Course, incoming: Course) -> bool:
    return bool(course.releases()) and (
        course.released_secret() != incoming.released_secret()
        or not course.releases().items() <= incoming.releases().items()
    )


def _has_grades(course: Course) -> bool:
    try:
        with open_gradebook(course) as database:
            return bool(assignments_in(database))
    except GraderError:  # A damaged gradebook may yet be repaired.
        return True


def _unpack(path: Path, course: Course) -> None:
    unzip(path, course.root)
    if not course.started:
        raise UsageError(f"{path} is not a file that `grader backup` wrote.")


def _files(course: Course) -> list[Path]:
    found = [course.releases_file]
    for folder in (".grader", *CONTENT):
        found += (course.root / folder).rglob("*")
    aside = course.root / ".grader" / _SET_ASIDE
    return sorted(
        file
        for file in found
        if file.is_file() and "__pycache__" not in file.parts and aside not in file.parents
        # Restoring the links of `grader serve` would bring back those that were revoked since.
        if not (file.match(".grader/*.lock") or file.match(".grader/links.*"))
    )


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
