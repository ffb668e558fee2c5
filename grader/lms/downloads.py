"""Sorting a download by student, once a system's module can read the names in it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property

from grader.base.archives import Entry, by_top, is_loose
from grader.roster.identity import Directory, spellings, squashed
from grader.roster.questions import Answers, Question
from grader.roster.student import Student

MODELS = (".keras", ".h5", ".hdf5", ".hdf")
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".rar", ".7z")


@dataclass(frozen=True)
class Upload:
    """All the files that one student handed in at one time, before any is chosen."""

    student: Student
    entries: list[Entry] = field(default_factory=list)
    submitted: datetime | None = None
    late: bool = False
    receipt: str = ""
    team: str = ""
    unread_time: str = ""
    """The time as the LMS wrote it, where it could not be read."""
    may_be_several: bool = False
    """Whether its files may be from several uploads, as when two downloads share a folder."""


@dataclass(frozen=True)
class Known:
    """What the instructor has said about the class. It settles names that have two readings."""

    roster: Sequence[Student] = ()
    answers: Answers = field(default_factory=dict)

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.roster)

    @cached_property
    def accounts(self) -> set[tuple[str, str]]:
        """Each LMS with an id in it."""
        return {(row.lms, row.lms_id) for row in self.roster}

    @cached_property
    def names(self) -> set[str]:
        """Of people and teams, in lower case and without spaces."""
        teams = {squashed(row.group) for row in self.roster if row.group}
        return teams | {name for row in self.roster for name in spellings(row.name)}


@dataclass(frozen=True)
class Folder:
    """A folder or an archive that may be a download."""

    name: str
    entries: list[Entry]
    is_generic: Callable[[str], bool]
    """Whether anyone might give a file this name, such as `best_model` or `lab3`."""
    enclosed: bool = False
    """Whether it was found inside another folder, and so may be one student's own."""
    known: Known = field(default_factory=Known)

    @cached_property
    def tops(self) -> dict[str, list[Entry]]:
        return by_top(self.entries)

    @cached_property
    def files(self) -> list[str]:
        """The names of the files that lie directly in it."""
        return [entry.name for entry in self.entries if is_loose(entry)]

    def from_outside(self) -> "Folder":
        """The folder as the only item of a download, for when its own name is a student's."""
        return replace(self, entries=[e.at((self.name, *e.parts)) for e in self.entries])


@dataclass(frozen=True)
class ParsedName:
    """What an LMS wrote into the name of one file or folder."""

    student: Student
    file: str = ""
    """The student's own name for the file. It is empty for a folder or a receipt."""
    submitted: datetime | None = None
    unread_time: str = ""
    late: bool = False
    receipt: str = ""


@dataclass(frozen=True)
class Download:
    system: str
    uploads: list[Upload]
    strays: list[Entry] = field(default_factory=list)
    """Files that belong to nobody."""
    own_files: list[Entry] = field(default_factory=list)
    """Files that the LMS added, such as receipts."""
    notes: list[str] = field(default_factory=list)
    question: Question | None = None
    waiting: list[Entry] = field(default_factory=list)
    """Files that are in no upload until the question is answered."""

    def asking(self, question: Question, waits: Callable[[Entry], bool]) -> "Download":
        """With those of its strays set to wait that the question is about."""
        waiting = [entry for entry in self.strays if waits(entry)]
        strays = [entry for entry in self.strays if not waits(entry)]
        return replace(self, strays=strays, question=question, waiting=waiting)


NameParser = Callable[[str], ParsedName | None]


def is_work(name: str) -> bool:
    """Whether the name is that of a model, or of an archive that may hold one."""
    return name.lower().endswith(MODELS + ARCHIVES)


def numbered_student(system: str, name: str, number: str) -> Student:
    return Student("_".join(filter(None, (name, number))), name, system, number)


def fits(folder: Folder, parse: Callable[[str], object], strays: int = 3) -> bool:
    """Whether some names can be parsed, with at most `strays` other models for each of them."""
    others = [entries for top, entries in folder.tops.items() if parse(top) is None]
    parsed = len(folder.tops) - len(others)
    models = sum(any(is_work(entry.name) for entry in entries) for entries in others)
    return parsed > 0 and models <= strays * parsed


def sort_by_student(system: str, folder: Folder, parse: NameParser) -> Download:
    """One upload for each student and time of handing in."""
    parse = cache(parse)
    uploads: dict[object, Upload] = {}
    receipts: dict[object, list[int]] = defaultdict(list)
    strays, own_files = [], []
    for entry in folder.entries:
        # A part with a slash in it is what is left of a path that leads out of the archive.
        parsed = ((i, parse(part)) for i, part in enumerate(entry.parts) if "/" not in part)
        depth, name = next(((i, name) for i, name in parsed if name), (0, None))
        if name is None:
            strays += [entry] * (entry.kind != "folder")
            continue
        key = name.student.id, name.submitted, name.unread_time, name.late
        upload = uploads.setdefault(
            key, Upload(name.student, [], name.submitted, name.late, unread_time=name.unread_time)
        )
        if name.receipt:
            receipts[key].append(int(name.receipt))
        if parts := (*filter(None, [name.file]), *entry.parts[depth + 1 :]):
            upload.entries.append(entry.at(parts))
        elif entry.kind != "folder":
            own_files.append(entry)
    for group, numbers in receipts.items():
        several = max(numbers) - min(numbers) >= len(numbers)
        uploads[group] = replace(uploads[group], receipt=str(max(numbers)), may_be_several=several)
    notes = [
        f"{upload.student.id}: the time `{upload.unread_time}` cannot be read."
        for upload in uploads.values()
        if upload.unread_time
    ]
    return Download(system, list(uploads.values()), strays, own_files, notes)
