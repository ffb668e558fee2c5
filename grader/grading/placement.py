"""Which assignment each submission of a download is for."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from grader.base.errors import UsageError
from grader.base.model import ModelFile
from grader.course import Course
from grader.gradebook import Book, Database, Doubt
from grader.grading.grade import in_threads
from grader.grading.shapes import AssignmentShapes
from grader.intake.submission import Submission
from grader.spec import Assignment
from grader.workers.pool import Workers

_KnownFiles = dict[tuple[str, str], set[str]]
"""The hashes of the recorded files, by student and part."""


@dataclass
class Placement:
    """Which assignment each submission is for."""

    placed: dict[str, list[Submission]] = field(default_factory=dict)
    doubts: dict[ModelFile | None, Doubt] = field(default_factory=dict)
    """Which files have an assignment that is only a guess."""
    incidental: set[str] = field(default_factory=set)
    """Assignments that the download is not about: a few files only happen to fit them."""
    set_aside: list[str] = field(default_factory=list)
    unwanted: list[str] = field(default_factory=list)
    """Files that their assignment has no use for, and that need nobody's attention."""

    def keep_wanted(self, assignment: Assignment) -> list[Submission]:
        """Leave out the files that this assignment does not take. Their students stay."""
        placed = self.placed[assignment.id]
        documents = {(s.student.id, s.file_name) for s in placed if s.part in assignment.documents}
        models = {(s.student.id, s.file_name) for s in placed if s.part == "model"}
        served, kept = {student for student, _ in documents}, []
        for submission in placed:
            file = submission.student.id, submission.file_name
            if submission.part == "model" and file in documents:
                continue  # It was offered as the model only because there was none.
            if submission.part != "model" and file not in documents:
                if file not in models:
                    self.unwanted.append(
                        f"{name_of(submission)}: `{assignment.id}` takes no such file."
                    )
            elif submission.part == "model" and submission.file and not assignment.has_model:
                lines = self.unwanted if file[0] in served else self.set_aside
                lines.append(f"{name_of(submission)}: `{assignment.id}` takes no such file.")
                kept.append(replace(submission, parts={}))
            else:
                kept.append(submission)
        return kept


@dataclass(frozen=True)
class Placer:
    course: Course
    database: Database
    pool: Workers
    hashes: Mapping[ModelFile, str]

    def place_in(self, assignment: str, submissions: list[Submission]) -> Placement:
        """A file named for another assignment counts only where the student has nothing else."""
        served = {
            (s.student.id, s.part)
            for s in submissions
            if s.file and s.assignment in (None, assignment)
        }
        placement, known = Placement({assignment: []}), self._known_files(assignment)
        for submission in submissions:
            if submission.assignment in (None, assignment) or not (
                (submission.student.id, submission.part) in served
                or self._is_new_file(submission, known)
            ):
                placement.placed[assignment].append(submission)
            else:
                placement.set_aside.append(
                    f"{name_of(submission)}: named for `{submission.assignment}`, "
                    f"so not graded as `{assignment}`."
                )
        return placement

    def place(self, submissions: list[Submission]) -> Placement:
        """By name, else by the one assignment that the shapes fit, else with most of the class."""
        shapes = AssignmentShapes(self.course)
        documents = [submission for submission in submissions if submission.part != "model"]
        submissions = [submission for submission in submissions if submission.part == "model"]

        def fitting(submission: Submission) -> list[str]:
            if submission.assignment:
                return [submission.assignment]
            if submission.refusal or not (file := submission.file):
                return []
            return shapes.fitting_file(file, self.hashes[file], self.database, self.pool)

        fits = list(zip(submissions, in_threads(fitting, submissions, self.pool.jobs), strict=True))
        served = {(options[0], s.student.id) for s, options in fits if len(options) == 1}
        by_name = {(s.assignment, s.student.id) for s in documents if s.assignment}
        votes = Counter(name for name, _ in served | by_name)
        if not votes:
            names = sorted({name for _, options in fits for name in options})
            hint = f"They fit {' and '.join(names)}. " if names else ""
            raise UsageError(
                f"Neither the files' names nor their shapes tell which assignment they are for. "
                f"{hint}Name it with `-a ID`."
            )
        main = next((name for name, n in votes.items() if 2 * n > votes.total()), None)
        named = {submission.assignment for submission in (*submissions, *documents)}
        placement = Placement({name: [] for name in sorted(votes)})
        placement.incidental = set(votes) - named - {main} if main else set()
        known = {name: self._known_files(name) for name in placement.incidental}
        for submission, options in fits:
            if len(options) == 1 and self._is_new_file(submission, known.get(options[0], {})):
                options = []  # Last week's model, handed in by mistake, must not alter that mark.
            doubt: Doubt = "assignment"
            if len(options) == 1:
                # One file's shapes alone do not show that this assignment is being handed in.
                if submission.assignment or (options == [main] and votes[options[0]] > 1):
                    doubt = ""
            elif main and main in options:
                options = [main]
            else:
                options = [
                    name
                    for name in options or ([main] if main else votes)
                    if name in votes and (name, submission.student.id) not in served
                ]
                doubt = "assignments" if len(options) > 1 else doubt
            for name in options:
                placement.placed[name].append(submission)
            placement.doubts[submission.file] = doubt
            if submission.file and not options:
                placement.set_aside.append(
                    f"{name_of(submission)}: its assignment is unclear. Check it with `-a ID`."
                )
        self._place_documents(documents, placement, main)
        placement.placed = {name: found for name, found in placement.placed.items() if found}
        return placement

    def _place_documents(
        self, documents: list[Submission], placement: Placement, main: str | None
    ) -> None:
        """By name, else with the student's model, else with most of the class."""
        models: dict[str, dict[str, Doubt]] = defaultdict(dict)
        for name, placed in placement.placed.items():
            for model in placed:
                models[model.student.id][name] = placement.doubts[model.file]
        for document in documents:
            options: dict[str, Doubt]
            if document.assignment:
                options = {document.assignment: ""}
            else:
                options = models[document.student.id] or ({main: "assignment"} if main else {})
            for name, doubt in options.items():
                placement.placed[name].append(document)
                placement.doubts[document.file] = "assignments" if len(options) > 1 else doubt
            if not options:
                placement.set_aside.append(
                    f"{name_of(document)}: its assignment is unclear. Check it with `-a ID`."
                )

    def _known_files(self, assignment: str) -> _KnownFiles:
        known: _KnownFiles = defaultdict(set)
        for attempt in Book(self.database, assignment).attempts.all().values():
            known[attempt.student, attempt.part].add(attempt.file_hash)
        return known

    def _is_new_file(self, submission: Submission, known: _KnownFiles) -> bool:
        """Whether the student has work in `known`, and this file is not part of it."""
        theirs = known.get((submission.student.id, submission.part))
        return bool(theirs and submission.file and self.hashes[submission.file] not in theirs)


def name_of(submission: Submission) -> str:
    return f"{submission.file_name} of {submission.student.id}"
