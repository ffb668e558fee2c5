import sqlite3
import threading
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

import grader
from grader.base.errors import UsageError
from grader.gradebook import Attempt, gradebook_path, open_gradebook, schema
from grader.grading.attempts import days_late
from grader.grading.regrade import current_class
from grader.spec.assignment import Deadline
from tests.grading.toy import DEADLINE, Toy


def test_a_late_batch_adds_and_the_latest_attempt_counts(toy):
    first = toy.batch({"ana.keras": "fair", "bo.keras": "good"})
    toy.check(first)
    (graded,) = toy.check({"ana.keras": "good", "bo": None, "cy.keras": "fair"}).graded
    assert toy.scores() == {"ana": 10, "bo": 10, "cy": 4}
    assert [(c.student, c.before, c.after) for c in graded.changes] == [("ana", 4, 10)]
    before = grader.standings(toy.course, "blobs")
    toy.check(first)
    assert grader.standings(toy.course, "blobs") == before
    assert toy.standing("ana").attempts == 2


def test_a_new_rubric_rescores_without_running_a_model(toy, no_model_runs):
    folder = toy.batch({"ana.keras": "good", "bo.keras": "fair", "cy.keras": "broken"})
    toy.check(folder)
    no_model_runs()
    toy.check(folder)
    toy.edit("points = 4", "points = 5")
    toy.edit("", '[[checks]]\nmetric = "loss"\nbar = 0\npoints = 1\nrequired = false\n')
    (graded,) = toy.check(folder).graded
    assert [(c.student, c.before, c.after) for c in graded.changes] == [("bo", 4, 5)]
    toy.edit("points = 5", "points = 6")
    assert "Changed: bo 5 -> 6" in toy.run("check", "-a", "blobs").stdout
    assert toy.scores() == {"ana": 10, "bo": 6, "cy": 0}


def test_a_check_that_needs_the_file_again_gives_a_blank_until_it_comes(toy):
    toy.edit("train = 150", "train = 400")  # A smaller training set is predicted whole anyway.
    toy.check(folder := toy.batch({"ana.keras": "good"}))
    toy.edit("", '[[checks]]\ngap = "accuracy"\nat_most = 0.1\npoints = 1\n')
    assert toy.check().errors == 1
    assert toy.scores() == {"ana": None}
    toy.check(folder)
    assert toy.scores() == {"ana": 11}


def test_an_export_says_that_moodle_work_without_its_worksheet_has_no_penalty(toy):
    toy.edit("", DEADLINE)
    toy.check({"Ana Lima_4821_assignsubmission_file/blobs.keras": "good"})
    assert "no late penalty" in "".join(grader.export(toy.course, "blobs", "xlsx").skipped)


def test_a_new_engine_reruns_the_files_at_hand_and_keeps_the_rest(toy, monkeypatch):
    toy.check({"ana.keras": "good", "bo.keras": "fair"})
    monkeypatch.setattr("grader.grading.grade.engine_version", lambda: "next")
    (graded,) = toy.check({"ana.keras": "good"}).graded
    assert toy.scores() == {"ana": 10, "bo": 4}
    for notes in (graded.notes, grader.export(toy.course, "blobs", "xlsx").skipped):
        assert "model files could change that: 1." in "".join(notes)
    with open_gradebook(toy.course) as database:
        assert len(database.run("SELECT DISTINCT details ->> 'setup' FROM models")) == 2
    assert not toy.check({"bo.keras": "fair"}).graded[0].notes
    assert current_class(toy.course, "blobs").affected == []  # Nobody is rescored a second time.
    toy.check({"bo.keras": "fair"})
    with open_gradebook(toy.course) as database:
        assert len(database.run("SELECT DISTINCT details ->> 'setup' FROM models")) == 1


def test_no_page_stays_behind_a_changed_deadline(toy):
    toy.edit("", DEADLINE)
    toy.check(blackboard("bo", "2027-03-28-09-00-00", "good"))
    toy.check({"ana.keras": "good"})
    assert toy.report("bo")["score"] == 9
    toy.edit("2027-03-27", "2027-03-30")
    grader.override(toy.course, "blobs", "ana", 5, "Oral exam")
    assert toy.report("bo")["score"] == 10 and toy.grades()["bo"]["score"] == "10.0"


def test_an_export_writes_the_class_files_only_if_they_are_behind(toy):
    toy.check({"ana.keras": "good"})
    table = toy.root / "reports/blobs/grades.csv"
    written = table.stat().st_ino
    grader.export(toy.course, "blobs", "xlsx")
    assert table.stat().st_ino == written
    grader.override(toy.course, "blobs", "ana", 5, "Oral exam", out=toy.root / "elsewhere")
    grader.export(toy.course, "blobs", "xlsx")
    assert toy.grades()["ana"]["score"] == "5.0"
    table.unlink()
    grader.export(toy.course, "blobs", "xlsx")
    assert table.exists()


def test_an_override_survives_regrading_and_is_flagged_by_a_newer_file(toy):
    toy.check({"ana.keras": "fair"})
    assert toy.run("override", "blobs", "ANA", "7.5", "--reason", "Oral exam").returncode == 0
    toy.edit("points = 4", "points = 5")
    toy.check()
    assert toy.grades()["ana"]["score"] == "7.5" and not toy.standing("ana").override.outdated
    toy.check({"ana.keras": "good"})
    assert toy.scores() == {"ana": 7.5} and toy.standing("ana").override.outdated
    grader.override(toy.course, "blobs", "ana", None)
    assert toy.scores() == {"ana": 10}
    for score, reason in [(11, "x"), (float("nan"), "x"), (5, " ")]:
        with pytest.raises(UsageError):
            grader.override(toy.course, "blobs", "ana", score, reason)


def blackboard(user, when, model):
    return {f"Blobs_{user}_attempt_{when}_model.keras": model}


def test_lateness_comes_from_the_lms_and_an_extension_lifts_it(toy):
    toy.edit("", DEADLINE)
    toy.check(
        blackboard("ana", "2027-03-27-12-09-00", "good")
        | blackboard("bo", "2027-03-28-14-00-00", "good")
        | blackboard("cy", "2027-05-01-00-00-00", "good")
    )
    toy.check({"di.keras": "good"})
    assert toy.scores() == {"ana": 10, "bo": 8, "cy": 5, "di": 10}
    assert toy.run("extend", "blobs", "bo", "2027-03-28").returncode == 0
    toy.check(blackboard("ana", "2027-04-09-12-00-00", "good"))
    toy.check(blackboard("cy", "2027-03-01-12-00-00", "fair"))
    assert toy.scores() == {"ana": 10, "bo": 10, "cy": 5, "di": 10}


def test_an_extension_given_from_the_roster_follows_the_student(toy):
    toy.edit("", DEADLINE)
    (roster := toy.root / "roster.csv").write_text("Name,Username,Email\nBo B,bo,bo@example.org\n")
    toy.check(roster=roster)
    assert toy.standing(next(iter(toy.scores()))).result.status == "missing"
    grader.extend(toy.course, "blobs", "bo@example.org", "2027-04-01T09:00")
    toy.check(blackboard("bo", "2027-03-30-14-00-00", "good"))
    assert toy.scores() == {"bo": 10}


LISBON = Deadline(due="2027-03-27T12:00", time_zone=ZoneInfo("Europe/Lisbon"))


@pytest.mark.parametrize(
    ("submitted", "flag", "days"),
    [
        ("2027-03-27T12:00:00", True, 0),
        ("2027-03-27T12:00:01", False, 1),
        ("2027-03-28T12:30:00", False, 2),  # The clocks went forward that night.
        ("2027-03-28T12:00:00", False, 1),
        ("2027-03-27T06:59:00-05:00", False, 0),
        (None, True, 1),
    ],
)
def test_days_late(submitted, flag, days):
    when = submitted and datetime.fromisoformat(submitted)
    assert days_late(Attempt("s", {}, submitted=when, late=flag), LISBON, None) == days


def test_a_removed_student_leaves_no_trace(toy):
    (roster := toy.root / "roster.csv").write_text("id,name\nzebedee,Zebedee Q\nana,Ana A\n")
    files = {"zebedee/blobs.keras": "fair", "zebedee/wider.keras": "wide", "ana.keras": "good"}
    toy.check(files, None, roster=roster)
    grader.override(toy.course, "blobs", "zebedee", 3, "Zebedee's oral exam")
    model = toy.standing("zebedee").result.hashes["model"].encode()
    assert toy.run("remove", "zebedee").returncode == 0
    assert toy.scores() == {"ana": 10}
    for path in [*toy.course.private.rglob("*"), *(toy.root / "reports").rglob("*")]:
        content = path.read_bytes().lower() if path.is_file() else b""
        assert "zebedee" not in path.name and b"zebedee" not in content and model not in content


def test_a_backup_gives_the_same_grades_elsewhere(toy, tmp_path):
    toy.check(folder := toy.crowd(6))
    grader.override(toy.course, "blobs", "s1", 2, "By hand")
    archive = grader.backup(toy.course)
    assert archive.stat().st_mode & 0o077 == 0
    other = Toy(grader.restore(archive, tmp_path / "elsewhere"), toy.models)
    assert other.course.private.stat().st_mode & 0o077 == 0
    other.check()
    assert other.grades() == toy.grades()
    for course in (toy, other):
        course.check(folder, trial=True)
    assert other.grades("reports/trial/blobs") == toy.grades("reports/trial/blobs")

    other.check({"late.keras": "good"})
    with pytest.raises(UsageError, match="--replace"):
        grader.restore(archive, other.root)
    assert "late" in other.scores()
    grader.restore(archive, other.root, replace=True)
    assert other.scores() == toy.scores()
    assert any(b"late" in p.read_bytes() for p in other.root.glob(".grader/replaced/*/.grader/g*"))


def test_closing_waits_for_another_threads_transaction(toy):
    began, closing_soon = threading.Event(), threading.Event()

    def write(database):
        with database.transaction():
            began.set()
            closing_soon.wait()
            for number in range(1000):
                database.run("INSERT INTO cache VALUES ('', ?, '')", number)

    with open_gradebook(toy.course) as database:
        threading.Thread(target=write, args=[database]).start()
        began.wait()
        closing_soon.set()
    with open_gradebook(toy.course) as database:
        assert database.run("SELECT count(*) FROM cache") == [(1000,)]


def test_a_migration_is_applied_whole_or_not_at_all(toy, monkeypatch):
    toy.check({"ana.keras": "good"})
    add = "ALTER TABLE students ADD COLUMN extra TEXT"
    monkeypatch.setattr("grader.gradebook.database.MIGRATIONS", (*schema.MIGRATIONS, f"{add}; ?"))
    with pytest.raises(grader.GraderError):
        toy.scores()
    monkeypatch.setattr("grader.gradebook.database.MIGRATIONS", (*schema.MIGRATIONS, add))
    assert toy.scores() == {"ana": 10}
    with closing(sqlite3.connect(gradebook_path(toy.course))) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (len(schema.MIGRATIONS) + 1,)
    monkeypatch.undo()
    with pytest.raises(UsageError, match="newer keras-grader"):
        toy.scores()
