"""Whole terms through the real intake, gradebook and export, against a simple model of the truth.

`GRADER_TERMS=1000 pytest -s tests/grading/test_terms.py` runs that many, and prints a tally.
"""

import csv
import os
import random
import re
import shutil
import zlib
from collections import Counter
from contextlib import nullcontext

import pytest

import grader
from grader.grading.grade import Grader
from grader.grading.marking import Marking
from grader.workers.pool import Pool
from tests.grading.terms import POINTS, Term
from tests.grading.toy import SPEC
from tests.intake.downloads import as_csv, zipped

TERMS = int(os.environ.get("GRADER_TERMS", "40"))
FIRST_SEED = int(os.environ.get("GRADER_FIRST_TERM", "0"))
DEADLINE = """
[deadline]
due = {due:%Y-%m-%dT%H:%M:%S}
time_zone = "Europe/Lisbon"
penalty_per_day = 0.1
"""


@pytest.fixture
def graded_once(monkeypatch):
    """Each real file is run and scored once, and all checks share one pool of workers."""
    grades, grade = {}, Grader.grade

    def remembered(self, file_hash, file, *rest):
        if (key := (self.stamp, file_hash)) not in grades:
            assert file is not None
            grades[key] = grade(self, file_hash, file, *rest)
        return grades[key]

    monkeypatch.setattr(Grader, "grade", remembered)
    with Pool(1) as pool:
        for module in ("run", "edits"):
            monkeypatch.setattr(f"grader.grading.{module}.open_pool", lambda *_: nullcontext(pool))
        yield


class Instructor:
    def __init__(self, toy, term, models):
        self.toy, self.course, self.term, self.models = toy, toy.course, term, models
        self.rng, self.inbox = term.rng, toy.root / "inbox"
        for folder in (self.inbox, toy.root / "reports"):
            shutil.rmtree(folder, ignore_errors=True)
        for path in self.course.private.glob("gradebook*"):
            path.unlink()
        self.inbox.mkdir()
        spec = 'attempts = "best"\n' * term.best + SPEC.format(width=3)
        (toy.root / "assignments/blobs/assignment.toml").write_text(
            spec + DEADLINE.format(due=term.due)
        )

    def save(self, name, content):
        (path := self.inbox / name).write_bytes(content)
        return path

    def check(self, term, time, assignment="blobs"):
        content = zipped(term.download(time, self.models))
        if term.roster_comes_last:  # A download that waits is read again, so each one is kept.
            download = self.save(f"submissions {zlib.crc32(content)}.zip", content)
            grader.check(self.course, [download], assignment)
            return
        download = self.save("submissions.zip", content)
        roster = self.save("roster.csv", as_csv(term.roster(time)))
        grader.check(self.course, [download], assignment, roster=roster)

    def run_the_term(self):
        term, rng = self.term, self.rng
        times = list(term.download_times)
        if term.system != "plain":  # Only the order of the checks dates plain files.
            rng.shuffle(times)
        for time in [*times, *rng.choices(times, k=rng.randint(0, 1))]:
            self.check(term, time)
            if rng.random() < 0.25:
                self.slip(time)
                grader.undo(self.course)
        if term.roster_comes_last:
            roster = self.save("roster.csv", as_csv(term.roster(times[-1])))
            grader.check(self.course, [], "blobs", roster=roster)
        if "namesakes" in term.planted or term.roster_comes_last:
            return
        for author in term.authors:
            who = [person.username for person in author.members]
            if author.extension and term.system not in ("moodle", "canvas"):
                for student in who:
                    grader.extend(self.course, "blobs", student, author.extension)
            if rng.random() < 0.05:
                author.override = 7.5
                for student in who:
                    grader.override(self.course, "blobs", student, 7.5, "Oral exam")

    def slip(self, time):
        match self.rng.randrange(3):
            case 0:
                self.check(self.term, time, "wider")
            case 1:
                other = Term(self.rng)
                self.check(other, other.download_times[-1])
            case 2:
                student = self.rng.choice(grader.standings(self.course, "blobs")).student.id
                grader.override(self.course, "blobs", student, 1, "The wrong student")

    def exported(self):
        """The mark in the file for the LMS, for each person who has one there."""
        term = self.term
        sheet = self.save("sheet.csv", as_csv(term.sheet(term.download_times[-1])))
        files = grader.export(self.course, "blobs", term.exports_to, sheet=sheet).files
        with files[0].open(encoding="utf-8-sig", newline="") as stream:
            header, *rows = csv.reader(stream)
        column = next(i for i, cell in enumerate(header) if re.match("Blobs|Grade$", cell))
        return {
            person: float(row[column])
            for row in rows
            for person in term.people
            if str(person.number) in " ".join(row) and row[column]
        }

    def true_answer(self, question):
        term = self.term
        if question.key == "late-flags":
            return "each"
        if question.key.startswith("canvas-user:"):
            numbers = tuple(f"_{person.number}" for person in term.people)
            return next(c.value for c in question.choices if c.value.endswith(numbers))
        if question.key.startswith("who:"):
            return f"u{int(question.key.rpartition('_')[2]) - 20000}"
        standings = grader.standings(self.course, "blobs")
        (student,) = (s.student for s in standings if s.student.id == question.students[0])
        known = f"{student.id} {student.username} {student.email}"
        (author,) = (a for a in term.authors if any(p.username in known for p in a.members))
        if question.key.startswith("days-"):
            earned = re.search(r"earns (\S+)", question.choices[0].label)[1]
            upload = [u for u in term.seen(author) if POINTS[u.model] * 0.9 == float(earned)][-1]
            return str(term.days_late(author, upload))
        return "none" if author.uploads[-1].draft else "net.keras"


def run_term(toy, seed, models, tally):
    term = Term(random.Random(seed))
    instructor = Instructor(toy, term, models)
    if "namesakes" in term.planted:
        for author in term.authors:
            author.extension = None
    instructor.run_the_term()
    truth = {person: term.mark(author) for author in term.authors for person in author.members}

    exported, questions = instructor.exported(), grader.open_questions(toy.course, "blobs")
    assert exported.items() <= truth.items(), "a wrong mark was exported"
    assert exported == truth or questions, "a mark is blank, and nothing was asked"
    assert term.planted or not questions, "someone is held, and nothing is ambiguous"
    tally.update(
        {term.system: 1, "marks": len(truth), "blank at first": len(truth) - len(exported)}
    )
    tally.update({"ambiguous terms": bool(term.planted), "terms with a question": bool(questions)})

    answered = set()
    while questions:
        question = questions[0]
        assert question.key not in answered, "a question was asked twice"
        answered.add(question.key)
        tally["answers on Canvas ids"] += question.key.startswith("canvas-user:")
        choice = instructor.true_answer(question)
        questions = grader.answer(toy.course, "blobs", question.key, choice).questions
    tally["answers"] += len(answered)
    assert not answered or instructor.exported() == truth, "true answers gave other marks"
    assert not grader.standings(toy.course, "wider"), "a slip left a trace"


def test_each_exported_mark_is_true_or_blank_with_a_question(toy, graded_once):
    models = {name: (toy.models / f"{name}.keras").read_bytes() for name in POINTS}
    tally, failures = Counter(), {}
    for seed in range(FIRST_SEED, FIRST_SEED + TERMS):
        try:
            run_term(toy, seed, models, tally)
        except Exception as error:
            term = Term(random.Random(seed))
            failures[seed] = f"{term.system} {sorted(term.planted)}: {error!r:.400}"
            print(seed, failures[seed], flush=True)
    print(f"\n{TERMS} terms, {len(failures)} failed: {dict(sorted(tally.items()))}")
    assert not failures, "\n".join(f"Term {seed}, {why}" for seed, why in failures.items())


def test_a_report_that_people_mark_is_exported_only_once_it_is_marked(toy, graded_once):
    """The same terms with a PDF in place of each model. A marker reads its worth from the file."""
    terms = (Term(random.Random(seed)) for seed in range(FIRST_SEED, FIRST_SEED + TERMS))
    for term in (term for term in terms if not term.planted):
        instructor = Instructor(toy, term, {name: name.encode() for name in POINTS})
        spec = 'title = "Blobs"\n[[checks]]\nmanual = "report"\nwork = "pdf"\npoints = 10\n'
        path = toy.root / "assignments/blobs/assignment.toml"
        path.write_text(spec + DEADLINE.format(due=term.due))
        term.download = lambda *args, term=term: {
            name.replace(".keras", ".pdf"): content
            for name, content in Term.download(term, *args).items()
        }
        instructor.slip = lambda time, instructor=instructor: instructor.check(
            instructor.term, time
        )
        instructor.run_the_term()
        truth, waiting = {}, set()
        for author in term.authors:
            mark = 0 if author.override is None else author.override
            if author.override is None and (seen := term.seen(author)):
                mark = round(
                    POINTS[seen[-1].model] * (1 - term.days_late(author, seen[-1]) / 10), 2
                )
                waiting |= set(author.members)
            truth |= dict.fromkeys(author.members, mark)
        assert instructor.exported() == {p: m for p, m in truth.items() if p not in waiting}
        marking = Marking(toy.course, "blobs")
        for group in marking.groups("report"):
            points = POINTS[marking.path(group[0].files[0]).read_text()]
            marking.save("report", group, points, marker="ta", expected={})
        assert instructor.exported() == truth
