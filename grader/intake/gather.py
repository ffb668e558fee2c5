"""From the paths on the command line to submissions, with every file accounted for."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from grader.base import archives
from grader.base.archives import Entry, Unpacker, by_top, file_entry, inside, is_loose, tidy, walk
from grader.base.errors import UsageError
from grader.base.limits import Limits
from grader.course import CONTENT, Course
from grader.intake import models, names
from grader.intake.choice import choose
from grader.intake.folders import FolderSorter
from grader.intake.names import Assignments
from grader.intake.submission import Submission
from grader.lms import Download, read_download
from grader.lms.downloads import Folder, Known, Upload
from grader.roster.identity import is_numbered_team
from grader.roster.questions import NO_ANSWERS, Answers, Question
from grader.roster.student import Student

_COURSE_FILES = (*CONTENT, "handouts", "reports", "releases.toml")
_MOST_DOWNLOADS = 10
"""A folder with more zips than this holds students' zips, not downloads."""
_LINK = "a link or an outside path, so not read"
_NOBODYS = "no telling whose it is"


@dataclass(frozen=True)
class SetAside:
    file: str
    reason: str
    student: str = field(default="", compare=False)
    """The id of whoever handed it in, where that is known."""


@dataclass(frozen=True)
class Intake:
    """Each file that came in is counted once: in `graded`, `set_aside` or `waiting`."""

    submissions: tuple[Submission, ...]
    """By student, and each student's oldest first."""
    graded: int
    set_aside: tuple[SetAside, ...]
    waiting: tuple[str, ...]
    """The files that cannot be given to a student until one of the questions is answered."""
    questions: tuple[Question, ...]
    unassigned: tuple[str, ...]
    """Lines for the instructor: on each file that went to nobody, and on the download."""
    layout: str


def collect(
    paths: Iterable[Path],
    scratch: Path,
    assignment_ids: Collection[str],
    limits: Limits,
    assignment: str | None = None,
    student: str | None = None,
    *,
    answers: Answers = NO_ANSWERS,
    roster: Sequence[Student] = (),
    exclude: Iterable[Path] = (),
    documents: Mapping[str, Collection[str]] | None = None,
) -> Intake:
    """Sort folders, archives and files by student. What is unpacked goes under `scratch`.

    A file that names no assignment is taken to be for `assignment`. With `student`, each path is
    a folder of that one student's files, whatever they are called. Folders in `exclude` are passed
    by where they lie within a path, as are a course's own. `documents` tells which of
    `notebook`, `pdf` and `script` each assignment takes.
    """
    assignments = Assignments(assignment_ids, assignment, documents)
    sorter = FolderSorter(assignments, Known(roster, answers))
    submissions: list[Submission] = []
    used: set[str] = set()
    with ExitStack() as stack:
        reader = _Reader(scratch, stack, sorter, {path.resolve() for path in exclude})
        paths = list({Path(path).absolute(): Path(path) for path in paths}.values())
        if student is None:
            uploads = reader.read(paths)
        else:
            uploads = [sorter.own(reader.walk(path), student) for path in paths]
        for upload in sorted(uploads, key=_order):
            with Unpacker(scratch, limits) as unpacker:
                chosen, sources = choose(upload, assignments, unpacker, in_class=len(uploads) > 1)
            submissions += chosen
            used |= sources
    return _accounted(reader, uploads, submissions, used)


def _order(upload: Upload) -> tuple[str, datetime]:
    time = upload.submitted or datetime.max
    return upload.student.id, time.replace(tzinfo=time.tzinfo or UTC)


def _accounted(
    reader: "_Reader", uploads: list[Upload], submissions: list[Submission], used: set[str]
) -> Intake:
    reasons = {entry.source: "the LMS added it to the download" for entry in reader.lms_files}
    lines = list(reader.notes)
    with_documents = {s.student.id for s in submissions if s.part != "model"}
    for upload in uploads:
        for entry in upload.entries:
            several = models.holds_model([entry]) or upload.student.id in with_documents
            what = "another file" if several else "only the model"
            reasons[entry.source] = f"{what} of {upload.student.id} is graded"
            if entry.kind == "link":
                reasons[entry.source] = _LINK
                lines.append(f"{entry.shown} of {upload.student.id}: {_LINK}.")
    lines += (
        f"{s.student.id} was taken for one student, with {len(s.alternatives) + 1} models. If "
        f"these are several people's, name each file for its student."
        for s in submissions
        if s.alternatives and not (s.student.lms or s.student.section)
    )
    owners = {entry.source: upload.student.id for upload in uploads for entry in upload.entries}
    open_files = {entry.source for entry in reader.sorter.waiting}
    graded, set_aside, waiting = 0, [], []
    for entry in reader.files:
        if entry.source in open_files:
            waiting.append(entry.source)
        elif entry.source in used:
            graded += 1
        elif entry.source in reasons:
            set_aside.append(
                SetAside(entry.source, reasons[entry.source], owners.get(entry.source, ""))
            )
        else:
            set_aside.append(SetAside(entry.source, _LINK if entry.kind == "link" else _NOBODYS))
            lines.append(f"{entry.shown}: {set_aside[-1].reason}.")
    questions: dict[str, Question] = {}
    for question in reader.sorter.questions:
        earlier = questions.get(question.key, question).students
        students = tuple(dict.fromkeys((*earlier, *question.students)))
        questions[question.key] = replace(question, students=students)
    return Intake(
        tuple(submissions),
        graded,
        tuple(set_aside),
        tuple(waiting),
        tuple(questions.values()),
        tuple(lines),
        ", ".join(dict.fromkeys(reader.systems)) or "plain",
    )


@dataclass
class _Reader:
    """Lists the paths, and hands each to the LMS that made it or else to the folder sorter."""

    scratch: Path
    stack: ExitStack
    sorter: FolderSorter
    excluded: set[Path]
    files: list[Entry] = field(default_factory=list)
    """Every file that came in."""
    lms_files: list[Entry] = field(default_factory=list)
    systems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def read(self, paths: list[Path]) -> list[Upload]:
        found = []
        for path in paths:
            try:
                if not (path.is_dir() or path.is_file()):
                    raise UsageError(f"There is no file or folder {path}.")
                found.append(self._folder(path) if path.is_dir() else self._file(path))
            except OSError as error:
                raise UsageError(f"{error.filename or path}: {error.strerror}.") from None
        uploads = self._told_apart(paths, found)
        plain = self.sorter.settle_namesakes([u for u in uploads if not u.student.lms])
        return [*(upload for upload in uploads if upload.student.lms), *plain]

    def walk(self, path: Path) -> list[Entry]:
        root = path.resolve()
        skipped = {
            other.relative_to(root).parts for other in self.excluded if root in other.parents
        }
        if Course.around(root) == root and (root in self.excluded or (root / ".grader").is_dir()):
            own = (*_COURSE_FILES, *(backup.name for backup in root.glob("*.backup.zip")))
            skipped |= {(name,) for name in own}
        return self._counted(walk(path, skipped), path)

    def _counted(self, entries: Iterable[Entry], within: Path) -> list[Entry]:
        prefix = "" if within == Path() else f"{tidy(within.as_posix())}/"
        listed = [replace(entry, source=prefix + entry.shown) for entry in entries]
        self.files += (entry for entry in listed if entry.kind != "folder")
        return listed

    def _folder(self, path: Path) -> list[Upload]:
        entries = self.walk(path)
        if models.is_keras_folder({entry.name for entry in entries if is_loose(entry)}):
            name = tidy(path.resolve().name)
            return self._single(path, [entry.at((name, *entry.parts)) for entry in entries])
        return self._sorted(entries, _owner(path), packed=False)

    def _file(self, path: Path) -> list[Upload]:
        entry = file_entry(path, (tidy(path.name),))
        folder = tidy(path.absolute().parent.name)
        if self._download([entry], folder):  # One file out of a download.
            return self._sorted(self._counted([entry], path.parent), folder, packed=False)
        with path.open("rb") as stream:
            head = stream.read(512)
        name = entry.name.lower()
        if archives.is_archive(head) and name.endswith(names.ARCHIVES) and ".keras" not in name:
            entries = archives.list_download(path, self.scratch, self.stack)
            if not models.is_keras_folder({e.name for e in entries if is_loose(e)}):
                return self._sorted(self._counted(entries, path), _owner(path), packed=True)
        file = models.model_file(path)
        if file.path.is_dir():
            return self._folder(file.path)
        found = [p for p in (file.path, file.architecture) if p]
        if self._is_generic(path) and (practice := path.with_name("predictions.txt")).is_file():
            found.append(practice)
        entries = [file_entry(p, (tidy(p.name),)) for p in found]
        return self._single(file.path, self._counted(entries, path.parent))

    def _is_generic(self, path: Path) -> bool:
        return self.sorter.is_generic(_owner(path), numbered=False)

    def _single(self, path: Path, entries: list[Entry]) -> list[Upload]:
        """`ana/trains.keras` is Ana's, as is `ana.keras`."""
        owner = _owner(path.resolve().parent) if self._is_generic(path) else ""
        self.systems.append("plain")
        return [self.sorter.own(entries, owner or _owner(path))]

    def _sorted(self, entries: list[Entry], folder: str, packed: bool) -> list[Upload]:
        downloads, rest = self._downloads(entries, folder, enclosed=False)
        if not downloads:
            self.systems.append("plain")
            return self.sorter.sort(entries, folder, packed)
        uploads = []
        for download in downloads:
            self.systems.append(download.system)
            self.notes += download.notes
            self.lms_files += download.own_files
            uploads += download.uploads
            rest += download.strays
            if download.question:
                self.sorter.wait(download.question, download.waiting)
        # A model that lies beside a download, such as one that came by email, is someone's work.
        beside = [
            e for group in by_top(rest).values() if self.sorter.holds_work(group) for e in group
        ]
        return uploads + self.sorter.sort_class(beside, folder)

    def _download(
        self, entries: list[Entry], folder: str, enclosed: bool = False
    ) -> Download | None:
        sorter = self.sorter
        return read_download(Folder(folder, entries, sorter.is_generic, enclosed, sorter.known))

    def _downloads(
        self, entries: list[Entry], folder: str, enclosed: bool
    ) -> tuple[list[Download], list[Entry]]:
        """The downloads that these entries are or hold, and the entries that are part of none."""
        if download := self._download(entries, folder, enclosed):
            return [download], []
        tops = by_top(entries)
        zips = [top for top, g in tops.items() if g[0].path and top.lower().endswith(".zip")]
        if enclosed or len(zips) > _MOST_DOWNLOADS:
            zips = []
        found: dict[str, tuple[list[Download], list[Entry], list[Entry]]] = {}
        for top, group in tops.items():
            members = self._members(group[0]) if top in zips else []
            if content := members or inside(group):
                name = names.stem(top) if members else top
                inner, beside = self._downloads(content, name, enclosed=True)
                if inner:
                    found[top] = inner, beside, members
        # Among students' own folders, a few oddly named files do not make a download.
        others = sum(models.holds_model(group) for top, group in tops.items() if top not in found)
        within = {
            sender
            for inner, _, _ in found.values()
            for d in inner
            for sender in (*(u.student.id for u in d.uploads), *(e.name for e in d.waiting))
        }
        if len(within) <= others:
            return [], entries
        rest = [entry for top, group in tops.items() if top not in found for entry in group]
        downloads = []
        for top, (inner, beside, members) in found.items():
            downloads += inner
            rest += beside
            if members:
                self.files = [e for e in self.files if e.source != tops[top][0].source]
                self.files += (member for member in members if member.kind != "folder")
        return downloads, rest

    def _members(self, archive: Entry) -> list[Entry]:
        """Empty for a zip that cannot be listed, which is then taken for a student's."""
        try:
            entries = archives.list_download(archive.path or Path(), self.scratch, self.stack)
        except UsageError:
            return []
        return [replace(entry, source=f"{archive.source}/{entry.shown}") for entry in entries]

    def _told_apart(self, paths: list[Path], found: list[list[Upload]]) -> list[Upload]:
        """What two paths call alike need not be the same.

        `ana/net2.keras` and `bo/net2.keras` are not one student called `net2`, and
        `Mon/submissions` and `Tue/submissions` are two folders.
        """
        lone = {
            i: uploads[0].student.id
            for i, uploads in enumerate(found)
            if len(uploads) == 1 and not uploads[0].student.lms
        }
        holders = {i: self._holder(paths[i], name) for i, name in lone.items()}
        namesakes = Counter(name for name, _ in {(name, holders[i]) for i, name in lone.items()})
        folders = Counter(s for uploads in found for s in {u.student.section for u in uploads})
        told = []
        for i, uploads in enumerate(found):
            for upload in uploads:
                student = upload.student
                if i in lone and namesakes[student.id] > 1 and not self._is_a_name(student):
                    student = self.sorter.own([], holders[i]).student
                elif student.section and folders[student.section] > 1:
                    around = tidy(paths[i].resolve().parent.name)
                    student = replace(student, section=f"{around}/{student.section}")
                told.append(replace(upload, student=student))
        return told

    def _is_a_name(self, student: Student) -> bool:
        return self.sorter.is_listed(student.id) or is_numbered_team(student.id)

    def _holder(self, path: Path, student: str) -> str:
        """The folder that tells whose it is: `ana` for `ana/net2.keras` or `ana/submission/`."""
        folder = path.absolute().parent if path.name.lower().endswith(names.MODELS) else path
        if (name := _owner(folder)) != student:
            return name
        around = (name, *map(_owner, folder.resolve().parents))
        return next((n for n in around if n and not self.sorter.is_generic(n)), name)


def _owner(path: Path) -> str:
    name = tidy(path.absolute().name if path.name not in ("", "..") else path.resolve().name)
    return name if path.is_dir() and not name.lower().endswith(names.MODELS) else names.stem(name)
