"""One assignment's records: students, their attempts, and what the instructor decided."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Generic, Literal, TypeVar

from grader.base.model import LayerSummary
from grader.gradebook import journal
from grader.gradebook.database import Database, from_json, to_json
from grader.gradebook.marks import Mark, MarkHistory, RubricEdit
from grader.gradebook.predictions import StoredRefusal
from grader.integrity.copies import Pair
from grader.roster.questions import Question
from grader.roster.student import Student
from grader.scoring.result import Result, Split
from grader.spec.assignment import DOCUMENTS
from grader.tasks.classification import Mistake

T = TypeVar("T")
FORMAT_1_ROSTER = "format-1"
"""The key of a copy of a roster that was stored in the first format, until a new one comes."""
Doubt = Literal["", "assignment", "assignments", "draft", "order", "older"]


@dataclass(frozen=True)
class StoredPart:
    """One piece of an attempt. Short text is kept whole, and a file only by its SHA-256."""

    name: str
    hash: str = ""
    text: str | None = None
    refusal: StoredRefusal | None = None
    """Why a document could not be kept."""


@dataclass(frozen=True)
class Attempt:
    """A model, a notebook, or a set of PDFs or scripts. Each kind has a history of its own."""

    student: str
    parts: dict[str, StoredPart]
    """By role, such as `model`, and `predictions` if there was a `predictions.txt` with it."""
    number: int = 0
    """Attempts are numbered in the order of import."""
    batch: int = 0
    """The same for all attempts that one `check` brought in."""
    passed_over: tuple[str, ...] = ()
    submitted: datetime | None = None
    late: bool = False
    """The LMS's own flag."""
    unknown_time: str = ""
    """Why the days late cannot be counted, as a sentence for the instructor."""
    receipt: str = ""
    """The LMS's number for the upload. A later upload has a larger one."""
    team: str = ""
    """The same for all students who handed in this piece of work together."""
    doubt: Doubt = ""
    """Why it may not count: its assignment is a guess, it could be for several assignments, it is
    a draft, its place in the order of attempts is unknown, or an earlier check had a newer file."""
    set_aside: bool = False
    """Whether the instructor has said that another attempt counts instead."""
    sought: tuple[str, ...] = ()
    """The kinds of document that were looked for when it came in."""
    modified: int = 0
    """The file's own time in seconds since 1970, where no LMS dates it."""

    @property
    def part(self) -> str:
        return next((role for role in DOCUMENTS if role in self.parts), "model")

    @property
    def file_hash(self) -> str:
        return self.parts[self.part].hash

    @property
    def file_name(self) -> str:
        return self.parts[self.part].name

    @property
    def contents(self) -> tuple[tuple[str, str], ...]:
        """Equal for two attempts that hold the same work, whatever the files are called."""
        return tuple(sorted((role, p.text or p.hash) for role, p in self.parts.items()))


@dataclass(frozen=True)
class ItemWork:
    """What a document holds for one manual item."""

    state: Literal["found", "empty", "not-located", "file"]
    stamp: str
    cells: tuple[int, ...] = ()


@dataclass(frozen=True)
class Grade:
    """What came of grading one attempt."""

    result: Result
    stamp: str = ""
    """A hash of the rubric, data and grader behind the result."""
    alerts: tuple[str, ...] = ()
    work: dict[str, ItemWork | None] = field(default_factory=dict)
    """For a document, each manual item by name. None where it has no bearing on the item."""
    provisional: bool = False
    """Whether the model's file, which was not at hand, could change it. It is redone with that."""


@dataclass(frozen=True)
class PageDetails:
    """The parts of a result that only the student's own page shows.

    They are stored apart from the rest, its outline, so that a whole class loads quickly.
    """

    layers: tuple[LayerSummary, ...] = ()
    confusion: tuple[tuple[int, ...], ...] = ()
    mistakes: tuple[Mistake, ...] = ()
    fitted: dict[Split, tuple[float, ...]] = field(default_factory=dict)
    label_counts: tuple[tuple[int, ...], ...] = ()
    shown: tuple[str, ...] = ()
    outputs: dict[str, Result] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result) -> "PageDetails":
        figures = {f.name: getattr(result, f.name) for f in fields(cls) if f.name != "layers"}
        return cls(result.summary.layers if result.summary else (), **figures)

    def put_in(self, result: Result) -> Result:
        """Return the result with these details in place of its own."""
        figures = dict(vars(self))
        layers = figures.pop("layers")
        summary = result.summary and replace(result.summary, layers=layers)
        return replace(result, summary=summary, **figures)


@dataclass(frozen=True)
class StoredOverride:
    student: Student
    score: float
    reason: str
    known_files: tuple[str, ...] = ()
    """The hashes of the student's files when it was set."""
    added: bool = False
    """Whether `score` is added to what the student earns, and does not replace it."""


@dataclass(frozen=True)
class Extension:
    student: Student
    due: datetime


@dataclass(frozen=True)
class Answer:
    question: Question
    value: str


@dataclass(frozen=True)
class WaitingDownload:
    """Files that cannot be sorted by student without an answer, and how to check them again."""

    questions: tuple[Question, ...]
    files: tuple[str, ...]
    paths: tuple[str, ...]
    assignment: str | None
    roster: str | None


@dataclass(frozen=True)
class Exported:
    """The work that a student had for each item when `marks export` last listed it."""

    student: Student
    stamps: dict[str, str]


@dataclass(frozen=True)
class Email:
    student: Student
    content: str
    """A hash of the marks and comments that the message held."""
    sent: bool
    """False from just before the message is handed to the server until the server accepts it."""


@dataclass(frozen=True)
class Table(Generic[T]):
    """One assignment's records of one kind. A kind with a single record uses the empty key."""

    database: Database
    assignment: str
    name: str
    kind: type[T]

    def all(self, prefix: str = "") -> dict[str, T]:
        """Those whose keys start with `prefix`."""
        return {key: from_json(self.kind, details) for key, details in self.texts(prefix).items()}

    def texts(self, prefix: str = "") -> dict[str, str]:
        """The same, as the JSON that is stored."""
        query = f"SELECT key, details FROM {self.name} WHERE assignment=? AND instr(key, ?) = 1"
        return dict(self.database.run(f"{query} ORDER BY key", self.assignment, prefix))

    def get(self, key: str = "") -> T | None:
        details = journal.read(self.database, self.name, self.assignment, key)
        return None if details is None else from_json(self.kind, details)

    def put(self, key: str, record: T | None) -> None:
        """None deletes it."""
        details = None if record is None else to_json(self.kind, record)
        journal.write(self.database, self.name, self.assignment, key, details)

    def rewrite(self, change: Callable[[T], T | None]) -> None:
        """Change or delete every record for good, so that no `undo` brings the old one back."""

        def changed(details: str) -> str | None:
            old = from_json(self.kind, details)
            if (new := change(old)) == old:
                return details
            return None if new is None else to_json(self.kind, new)

        journal.rewrite(self.database, self.name, self.assignment, changed)


class Book:
    """The tables of one assignment."""

    def __init__(self, database: Database, assignment: str) -> None:
        self.database, self.assignment = database, assignment
        self.students = Table(database, assignment, "students", Student)
        self.roster = Table(database, assignment, "rosters", list[Student])
        self.attempts = Table(database, assignment, "attempts", Attempt)
        self.overrides = Table(database, assignment, "overrides", StoredOverride)
        self.extensions = Table(database, assignment, "extensions", Extension)
        self.lms_extensions = Table(database, assignment, "lms_extensions", Extension)
        self.answers = Table(database, assignment, "answers", Answer)
        self.waiting = Table(database, assignment, "waiting", WaitingDownload)
        self.similarity = Table(database, assignment, "similarity", list[Pair])
        self.set_aside = Table(database, assignment, "set_aside", list[str])
        """Each file of the latest download that was not graded, with the reason."""
        self.notes = Table(database, assignment, "notes", list[str])
        """What in the latest download needs the instructor's attention."""
        self.questions = Table(database, assignment, "questions", list[str])
        """The manual items that the lesson asks to be answered in the notebook."""
        self.marks = Table(database, assignment, "marks", Mark)
        self.rubrics = Table(database, assignment, "rubrics", RubricEdit)
        self.mark_history = MarkHistory(database, assignment)
        self.exported = Table(database, assignment, "exported", Exported)
        self.emails = Table(database, assignment, "emails", Email)

    def put_mark(self, mark: Mark) -> None:
        with self.database.transaction():
            self.marks.put(mark.key, mark)
            self.mark_history.add(mark)

    def version(self) -> tuple[int, ...]:
        """It changes with any record of the class, any grade, any decision and any mark."""
        # SQLite numbers a row that replaces another after all that were there, that one included.
        query = "SELECT coalesce(max(rowid), 0) FROM grades WHERE assignment=?"
        [(last_grade,)] = self.database.run(query, self.assignment)
        return journal.changes(self.database, self.assignment), last_grade, self.mark_history.last()

    def attempts_by_student(self) -> dict[str, list[Attempt]]:
        """Each student's are in the order of import."""
        attempts: dict[str, list[Attempt]] = {}
        for attempt in sorted(self.attempts.all().values(), key=lambda a: a.number):
            attempts.setdefault(attempt.student, []).append(attempt)
        return attempts

    def grade_outlines(self) -> dict[int, Grade]:
        """The grades without their `PageDetails`, by the attempt's number."""
        query = "SELECT attempt, outline FROM grades WHERE assignment=?"
        return {n: from_json(Grade, text) for n, text in self.database.run(query, self.assignment)}

    def page_details(self) -> Callable[[int], PageDetails]:
        """Read them all now, and parse each only when it is asked for by its attempt's number."""
        query = "SELECT attempt, details FROM grades WHERE assignment=?"
        texts = dict(self.database.run(query, self.assignment))
        return lambda attempt: from_json(PageDetails, texts[attempt])

    def cached(self, kind: type[T], stamp: str) -> T | None:
        """What `cache` stored with this stamp, unless the assignment's records have changed."""
        details = journal.read(self.database, "cache", self.assignment, stamp)
        return None if details is None else from_json(kind, details)

    def cache(self, kind: type[T], stamp: str, value: T) -> None:
        with self.database.transaction():
            journal.drop_cache(self.database, self.assignment)
            statement = "INSERT INTO cache VALUES (?, ?, ?)"
            self.database.run(statement, self.assignment, stamp, to_json(kind, value))

    def save_grade(self, attempt: Attempt, grade: Grade) -> None:
        """Grades follow from the attempts and the rubric, so they are not in the journal."""
        outline = replace(grade, result=PageDetails().put_in(grade.result))
        texts = to_json(Grade, outline), to_json(PageDetails, PageDetails.of(grade.result))
        with self.database.transaction():
            journal.drop_cache(self.database, self.assignment)
            statement = "REPLACE INTO grades VALUES (?, ?, ?, ?)"
            self.database.run(statement, self.assignment, attempt.number, *texts)
            if attempt.part != "model":
                journal.count_change(self.database, self.assignment)


def assignments_in(database: Database) -> list[str]:
    tables = ("students", "rosters", "waiting")
    query = " UNION ".join(f"SELECT assignment FROM {table}" for table in tables)
    return [name for (name,) in database.run(query)]


def drop_unclaimed(database: Database) -> None:
    """Forget the grades and predictions of attempts that are gone, and whatever is cached."""
    database.run("DELETE FROM cache")
    database.run(
        "DELETE FROM grades WHERE (assignment, attempt) NOT IN "
        "(SELECT assignment, CAST(key AS INTEGER) FROM attempts)"
    )
    # The empty assignment holds the shapes of files whose assignment had to be found.
    file = "json_extract(details, '$.parts.model.hash')"
    claimed = f"SELECT assignment, {file} FROM attempts UNION SELECT '', {file} FROM attempts"
    for table in ("models", "predictions"):
        database.run(f"DELETE FROM {table} WHERE (assignment, model) NOT IN ({claimed})")


def drop_unclaimed_documents(database: Database) -> None:
    """Call it once the attempts are gone for good, as no transaction can bring a file back."""
    query = "SELECT json_extract(value, '$.hash') FROM attempts, json_each(details, '$.parts')"
    database.documents.keep_only({file_hash for (file_hash,) in database.run(query)})
