"""One `grader check`, from the download to recorded grades and reports."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from grader import lms
from grader.base.errors import Refusal, UsageError
from grader.base.limits import Limits
from grader.base.model import ModelFile
from grader.course import Course
from grader.gradebook import (
    FORMAT_1_ROSTER,
    Attempt,
    Book,
    Database,
    Doubt,
    Extension,
    StoredPart,
    StoredRefusal,
    WaitingDownload,
    journal,
    lock,
)
from grader.grading.attempts import UNREADABLE
from grader.grading.documents import DocumentGrader
from grader.grading.grade import (
    Grader,
    digest,
    in_threads,
    model_digest,
)
from grader.grading.own_code import CodeFinder
from grader.grading.placement import Placement, Placer, name_of
from grader.grading.publish import USED_AS_CODE, Graded, Publisher
from grader.grading.regrade import regrade, regrade_documents
from grader.grading.run import Progress
from grader.grading.shapes import valid_assignments
from grader.grading.standings import ClassList
from grader.intake import collect
from grader.intake.gather import SetAside
from grader.intake.submission import Submission
from grader.integrity.copies import Pair
from grader.roster import folder_questions, identify, match, merged, read_roster
from grader.roster.questions import Answers
from grader.roster.student import Student
from grader.spec import Assignment
from grader.workers.pool import Workers

_CLOCK_SLACK = 60
"""Files whose own times differ by fewer seconds than this were only copied one after the other."""


@dataclass(frozen=True)
class Outcome:
    graded: list[Graded]
    notes: list[str]
    """What concerns no one assignment."""
    skipped: list[str]
    """Why an assignment that some files were for could not be graded."""

    @property
    def errors(self) -> int:
        """Students whom the grader failed. Running `check` again retries them."""
        standings = (standing for graded in self.graded for standing in graded.standings)
        return sum(s.result.status == "error" and s.score is None for s in standings)


@dataclass(frozen=True)
class Download:
    """What one check adds to each assignment that it is about, beside the submissions."""

    roster: list[Student] | None
    worksheet: list[lms.WorksheetRow]
    notes: list[str]
    set_aside: list[str]
    waiting: WaitingDownload
    code: CodeFinder
    unused: Sequence[SetAside]
    """The files in `set_aside` that went into no submission."""


@dataclass(frozen=True)
class Check:
    course: Course
    database: Database
    pool: Workers
    progress: Progress
    out: Path
    again: bool = False
    _hashes: dict[ModelFile, str] = field(default_factory=dict)

    def check(self, paths: list[Path], assignment: str | None, roster: Path | None) -> Outcome:
        course = self.course
        specs = [course.assignment(assignment)] if assignment else valid_assignments(course)
        limits = _widest_limits(specs)
        people = read_roster(roster) if roster else None
        with TemporaryDirectory(prefix="grader-") as scratch:
            gather = partial(
                collect,
                paths,
                assignment_ids=course.ids,
                limits=limits,
                assignment=assignment,
                answers=self._answers([assignment] if assignment else course.ids),
                roster=people or (assignment and self._book(assignment).roster.get()) or (),
                exclude=[course.root, self.out],
            )
            intake = gather(scratch=Path(scratch), documents={a.id: a.wanted_files for a in specs})
            code = CodeFinder(gather, Path(scratch), course.ids)
            if paths and not intake.submissions and not intake.questions:
                found = "".join(f"\n  {line}" for line in intake.unassigned)
                raise UsageError(f"Found no submission in {', '.join(map(str, paths))}.{found}")
            if news := course.announcement():
                self.progress.say(news)

            submissions = [s for first in intake.submissions for s in (first, *first.alternatives)]
            files = [part.file for s in submissions for part in s.parts.values() if part.file]
            self._hashes.update(in_threads(_with_hash, files, self.pool.jobs))
            if files:
                self._prove_confinement()
            placer = Placer(course, self.database, self.pool, self._hashes)
            if assignment:
                placement = placer.place_in(assignment, submissions)
            else:
                placement = placer.place(submissions)
            for spec in specs:
                if spec.id in placement.placed:
                    placement.placed[spec.id] = placement.keep_wanted(spec)

            waiting = WaitingDownload(
                tuple(intake.questions),
                tuple(intake.waiting),
                tuple(str(path.resolve()) for path in paths),
                assignment,
                str(roster.resolve()) if roster else None,
            )
            worksheet = lms.read_worksheet(roster) if roster else []
            notes = [*intake.unassigned, *placement.set_aside]
            set_aside = [*(f"{s.file}: {s.reason}" for s in intake.set_aside), *placement.set_aside]
            download = Download(
                people,
                worksheet,
                notes,
                set_aside + placement.unwanted,
                waiting,
                code,
                intake.set_aside,
            )
            return self._grade_all(placement, download)

    def _prove_confinement(self) -> None:
        """This comes before any model is opened, so that the instructor can still stop the run."""
        private = self.course.private / ".gitignore"  # It is always there, beside the secret.
        if problem := self.pool.confinement_problem(private):
            self.progress.say(
                f"{problem} Models are still read as data, and no code in them is run, but a file "
                f"that exploits a flaw in a library would have your own access to this machine."
            )

    # Recording, grading and publishing, one assignment at a time.

    def _grade_all(self, placement: Placement, download: Download) -> Outcome:
        ready, skipped = [], []
        for name, submissions in placement.placed.items():
            try:
                assignment = self.course.assignment(name)
                publisher = Publisher(self.course, assignment, self.out)
                grader = publisher.grader(self.database, self.pool)
                documents = DocumentGrader(self.course, assignment, self._book(name), self.pool)
                _ = documents.stamp  # A fault in the lesson shows now, before anything is recorded.
                ready.append((grader, documents, publisher))
            except UsageError as error:
                if len(placement.placed) == 1:
                    raise
                students = ", ".join(s.student.id for s in submissions if s.file)
                skipped.append(f"`{name}` was not graded (handed in by {students}): {error}")
        if self.database.action is None:  # An answer that checks again is one action with it.
            names = tuple(publisher.assignment.id for *_, publisher in ready)
            journal.begin(self.database, journal.Action.of("check", names, self.course, self.out))
        graded, notes = [], list[str]()
        for grader, documents, publisher in ready:
            one, notes = self._grade(grader, documents, publisher, placement, download)
            graded.append(one)
        return Outcome(graded, notes, skipped)

    def _grade(
        self,
        grader: Grader | None,
        documents: DocumentGrader,
        publisher: Publisher,
        placement: Placement,
        download: Download,
    ) -> tuple[Graded, list[str]]:
        assignment = publisher.assignment
        book, submissions = self._book(assignment.id), placement.placed[assignment.id]
        earlier = ClassList(book, assignment)
        before = earlier.standings()
        self._keep_documents(submissions)
        # All at once and before any grading, so that an interrupted run has recorded everyone.
        with lock(self.course, "reports"), self.database.transaction():
            arrived = self._record(book, assignment.documents, submissions, placement, download)

        classlist = ClassList(book, assignment, dict(earlier.grades))
        files: dict[str, ModelFile | Refusal] = {
            self._hashes[s.file]: s.refusal or s.file for s in submissions if s.file
        }
        written = {}
        regrade_documents(documents, classlist, self.progress)
        code = {n: partial(download.code.beside, s, assignment.id) for n, s in arrived.items()}
        for attempt in regrade(grader, classlist, files, self.progress, code) if grader else ():
            if attempt.student in classlist.people.students:  # While the workers carry on.
                written[attempt.student] = classlist.standing(attempt.student)
                publisher.write_student(written[attempt.student])
        if used := download.code.used_among(download.unused):
            lines = {f"{s.file}: {s.reason}": f"{s.file}: {USED_AS_CODE}" for s in used}
            stored = book.set_aside.get() or ()
            book.set_aside.put("", [lines.get(line, line) for line in stored] or None)
        pairs = grader.similar_pairs(_counting_files(classlist)) if grader else []
        book.similarity.put("", [p for p in pairs if not _are_teammates(classlist, p)] or None)

        with lock(self.course, "reports"):
            classlist.read_decisions()  # A mark may have been set by hand meanwhile.
            standings = classlist.standings()
            students = [s.student.id for s in standings if written.get(s.student.id) != s]
            remarks = _superseded(classlist, arrived)
            remarks += documents.exercises.notes(before, standings) if documents.exercises else []
            graded, notes = publisher.publish(classlist, before, students, remarks)
        return replace(graded, affected=graded.standings), notes

    def _keep_documents(self, submissions: list[Submission]) -> None:
        for part in (p for s in submissions if s.part != "model" for p in s.parts.values()):
            if part.file and not part.refusal and self._hashes[part.file] != UNREADABLE:
                self.database.documents.keep(self._hashes[part.file], part.file.path)

    def _record(
        self,
        book: Book,
        sought: tuple[str, ...],
        submissions: list[Submission],
        placement: Placement,
        download: Download,
    ) -> dict[int, Submission]:
        """Returns this download's submissions, by the numbers of their attempts, new or known."""
        known, answers = book.students.all(), self._answers([book.assignment])
        arrivals = list({s.student.id: s.student for s in submissions}.values())
        ids = identify(arrivals, list(known.values()), answers)
        for student in arrivals:
            if (key := ids.get(student.id)) and (key not in known or student.lms):
                book.students.put(key, replace(student, id=key))

        if book.assignment not in placement.incidental:
            if download.roster is not None:
                earlier = [] if self.again else book.roster.get() or []
                book.roster.put("", merged(earlier, download.roster))
                book.roster.put(FORMAT_1_ROSTER, None)
            if download.waiting.paths:
                book.notes.put("", download.notes or None)
                book.set_aside.put("", download.set_aside or None)
        questions = folder_questions(arrivals, list(known.values()), answers)
        unsorted = [name_of(s) for s in submissions if s.student.id not in ids]
        waiting = replace(
            download.waiting,
            questions=(*download.waiting.questions, *questions),
            files=(*download.waiting.files, *unsorted),
        )
        for key, other in book.waiting.all().items():
            if _has_moved(other.paths, waiting.paths):
                book.waiting.put(key, None)
        book.waiting.put(digest(sorted(waiting.paths)), waiting if waiting.questions else None)

        rows = _worksheet_rows(arrivals, download.worksheet, answers)
        for row in download.worksheet:
            if row.due:
                book.lms_extensions.put(row.student.id, Extension(row.student, row.due))

        attempts = book.attempts_by_student()
        batch = 1 + max((a.number for theirs in attempts.values() for a in theirs), default=0)
        numbers, arrived = count(batch), dict[int, Submission]()
        for submission in submissions:
            if submission.file is None or not (key := ids.get(submission.student.id)):
                continue
            theirs = attempts.setdefault(key, [])
            attempt = self._attempt(submission, key, rows.get(submission.student.id), placement)
            attempt = replace(attempt, sought=sought)
            if same := next((a for a in reversed(theirs) if _is_same(a, attempt)), None):
                theirs[theirs.index(same)] = attempt = replace(
                    _updated(same, attempt), sought=sought
                )
            else:
                earlier_ones = [a for a in theirs if a.part == attempt.part and a.batch < batch]
                doubt = attempt.doubt or _order_doubt(attempt, earlier_ones, submission)
                theirs.append(
                    attempt := replace(attempt, number=next(numbers), batch=batch, doubt=doubt)
                )
            arrived[attempt.number] = submission
        for key in {ids[submission.student.id] for submission in arrived.values()}:
            parts = {attempt.part for attempt in attempts[key] if attempt.number in arrived}
            for attempt in attempts[key]:
                if self.again and attempt.part in parts:
                    attempt = replace(attempt, set_aside=attempt.number not in arrived)
                book.attempts.put(str(attempt.number), attempt)
        return arrived

    def _attempt(
        self, submission: Submission, key: str, row: lms.WorksheetRow | None, placement: Placement
    ) -> Attempt:
        parts = {
            role: StoredPart(
                part.name,
                self._hashes[part.file] if part.file else "",
                part.text,
                StoredRefusal.of(part.refusal) if part.refusal else None,
            )
            for role, part in submission.parts.items()
        }
        submitted = submission.submitted or (row.submitted if row else None)
        unread = submission.unread_time or (row.unread if row else "")
        doubt = placement.doubts.get(submission.file, "")
        unknown_time = ""
        if any(map(str.isdigit, unread)):
            unknown_time = f"The LMS says “{unread}”, which could not be read as a time."
        elif submission.late and not submitted:
            unknown_time = "The LMS marks it as late, and gives no time."
        if (row and row.draft) or (unread and not unknown_time):
            doubt = "draft"
        return Attempt(
            student=key,
            parts=parts,
            passed_over=submission.passed_over,
            submitted=submitted,
            late=submission.late,
            unknown_time=unknown_time,
            receipt=submission.receipt,
            team=submission.team,
            doubt=doubt,
            modified=0 if submitted or submission.receipt else int(submission.modified),
        )

    def _book(self, assignment: str) -> Book:
        return Book(self.database, assignment)

    def _answers(self, assignments: Sequence[str]) -> Answers:
        answers = (self._book(name).answers.all() for name in assignments)
        return {key: answer.value for given in answers for key, answer in given.items()}


def _has_moved(before: Sequence[str], now: Sequence[str]) -> bool:
    """Two downloads in two folders often have one name, so the earlier one must be gone."""
    old, new = (sorted(Path(path).name for path in paths) for paths in (before, now))
    return old == new and not all(Path(path).exists() for path in before)


def _order_doubt(attempt: Attempt, earlier: list[Attempt], submission: Submission) -> Doubt:
    """Why the order of the checks may not be the order of the attempts."""
    if attempt.submitted or attempt.receipt or not earlier:
        return ""
    if 0 < attempt.modified < max(a.modified for a in earlier) - _CLOCK_SLACK:
        return "older"
    return "order" if submission.student.lms else ""


def _is_same(known: Attempt, new: Attempt) -> bool:
    """The same file is a new attempt only if the LMS says that it was handed in anew."""
    return (
        set(new.contents) <= set(known.contents)
        and (new.submitted is None or known.submitted in (None, new.submitted))
        and (not new.receipt or known.receipt in ("", new.receipt))
    )


def _updated(known: Attempt, new: Attempt) -> Attempt:
    """A later download may know the time, or that the work is no longer late or a draft."""
    if known.doubt in ("assignment", "assignments") and not new.doubt:
        known = replace(known, doubt="")
    if new.submitted or (new.unknown_time and not new.late):
        doubt: Doubt = "draft" if new.doubt == "draft" else known.doubt
        if new.submitted and (doubt in ("order", "older") or (doubt == "draft" and not new.doubt)):
            doubt = ""
        submitted = new.submitted or known.submitted
        return replace(known, submitted=submitted, unknown_time=new.unknown_time, doubt=doubt)
    if known.late and new.receipt and not new.late:
        return replace(known, late=False, unknown_time="")
    return known


def _worksheet_rows(
    arrivals: list[Student], worksheet: list[lms.WorksheetRow], answers: Answers
) -> dict[str, lms.WorksheetRow]:
    """Moodle's zip holds no times or drafts, but its grading worksheet does."""
    from_moodle = [student for student in arrivals if student.lms == "moodle"]
    if not (from_moodle and worksheet):
        return {}
    lines = match(from_moodle, [row.student for row in worksheet], answers).lines
    return {student: worksheet[found[0]] for student, found in lines.items()}


def _counting_files(classlist: ClassList) -> dict[str, str]:
    """The hash of each piece of work that counts. A team's is listed once, as it is no copy."""
    files, teams = {}, set()
    for key in classlist.people.students:
        history, verdict = classlist.decide(key)
        if (attempt := verdict.attempt) and (attempt.team, attempt.file_hash) not in teams:
            files[history.student] = attempt.file_hash
            if attempt.team:
                teams.add((attempt.team, attempt.file_hash))
    return files


def _are_teammates(classlist: ClassList, pair: Pair) -> bool:
    """Whether the roster puts two students who each handed in a file in one team."""
    a, b = map(classlist.people.students.get, (pair.student_a, pair.student_b))
    return bool(a and b and a.group and (a.section, a.group) == (b.section, b.group))


def _superseded(classlist: ClassList, arrived: Collection[int]) -> list[str]:
    students = []
    for key in classlist.people.students:
        for history, verdict in classlist.parts(key).values():
            here = [a for a in history.attempts if a.number in arrived and not history.is_stray(a)]
            if here and verdict.attempt and not verdict.question and verdict.attempt not in here:
                students.append(key)
                break
    if not students:
        return []
    return [
        f"Another attempt counts, not the one in this download, for {', '.join(students)}. "
        f"To count this download's instead, check it with `--again`."
    ]


def _with_hash(file: ModelFile) -> tuple[ModelFile, str]:
    try:
        return file, model_digest(file)
    except OSError:  # The worker will fail on it too, and only that student is held up.
        return file, UNREADABLE


def _widest_limits(assignments: list[Assignment]) -> Limits:
    """For unpacking, which comes before a file's assignment is known."""
    limits = [assignment.limits for assignment in assignments] or [Limits()]
    return Limits(**{f.name: max(getattr(one, f.name) for one in limits) for f in fields(Limits)})
