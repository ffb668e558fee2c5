"""What each student's files are called. No id can leave the folder or overwrite another's."""

import os
import re
from hashlib import sha256
from pathlib import Path
from threading import Lock
from unicodedata import normalize

STUDENTS = "students"
_SUFFIXES = (".html", ".json")
_UNSAFE = re.compile(
    r'[<>:"/\\|?*]|^[. ]|[. ]$'
    r"|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)"  # Devices, on Windows.
    r"|~[0-9a-f]{12}$",  # Kept for the names that `_tagged` makes.
    re.IGNORECASE,
)
_MAX_BYTES = 200


class Names:
    """Of two ids that differ only in case, the first to get a report keeps the plain name."""

    def __init__(self, folder: Path) -> None:
        stems = _stems(folder)
        self._taken = {stem.casefold(): stem for stem in stems}
        self._tagged = {stem for stem in stems if "~" in stem}
        self._lock = Lock()

    def of(self, student_id: str) -> str:
        if not _is_safe(student_id) or (self._tagged and _tagged(student_id) in self._tagged):
            return _tagged(student_id)
        with self._lock:
            holder = self._taken.setdefault(student_id.casefold(), student_id)
        return student_id if holder == student_id else _tagged(student_id)


def remove_student(folder: Path, *student_ids: str) -> None:
    """Delete the page and record of each of these students from an assignment's reports."""
    theirs = {*map(_tagged, student_ids), *filter(_is_safe, student_ids)}
    for stem in _stems(folder) & theirs if theirs else ():
        for suffix in _SUFFIXES:
            (folder / STUDENTS / (stem + suffix)).unlink(missing_ok=True)


def _stems(folder: Path) -> set[str]:
    names = os.listdir(folder / STUDENTS) if (folder / STUDENTS).is_dir() else []  # noqa: PTH208
    return {normalize("NFC", name.rpartition(".")[0]) for name in names if name.endswith(_SUFFIXES)}


def _is_safe(name: str) -> bool:
    return (
        name.isprintable()
        and 0 < len(name.encode()) <= _MAX_BYTES
        and name == normalize("NFC", name)
        and not _UNSAFE.search(name)
    )


def _tagged(student_id: str) -> str:
    readable = re.sub(r"\W+", "_", normalize("NFC", student_id)).strip("_")[:40] or "student"
    return f"{readable}~{sha256(student_id.encode(errors='surrogatepass')).hexdigest()[:12]}"
