"""A slip can be taken back."""

import os
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import grader
from grader.base.errors import UsageError
from grader.data.load import load_dataset
from grader.gradebook import Book, StoredOverride, gradebook_path, open_gradebook
from grader.roster.student import Student
from tests.grading.toy import DEADLINE, Toy


def everything(toy):
    """The reports and the gradebook's rows, other than the cache and the counters of changes."""
    files = {p: p.read_bytes() for p in toy.root.glob("reports/**/*") if p.is_file()}
    del files[toy.root / "reports/blobs/.sources"]
    with closing(sqlite3.connect(gradebook_path(toy.course))) as connection:
        rows = sorted(connection.iterdump())
    return files, [
        row for row in rows if not re.search('"(sqlite_sequence|cache|class_changes)"', row)
    ]


def wrong_roster(toy):
    (path := toy.root / "other.csv").write_text("id,name\nzed,Zed Z\nana,Ana Other\n")
    toy.check({"ana.keras": "good"}, roster=path)


@pytest.mark.parametrize(
    "slip",
    [
        lambda toy: toy.check({"ana.keras": "good", "bo.keras": "fair"}, "wider"),
        lambda toy: toy.check({"ana.keras": "poor", "zed.keras": "n1"}, again=True),
        lambda toy: toy.check({"ana.keras": "good"}),
        wrong_roster,
        lambda toy: grader.override(toy.course, "blobs", "bo", 1, "The wrong student"),
        lambda toy: grader.extend(toy.course, "blobs", "ana", "2027-04-01"),
    ],
)
def test_a_slip_leaves_no_trace(toy, slip):
    toy.edit("", DEADLINE)
    toy.check({"ana.keras": "good", "bo.keras": "fair"})
    grader.override(toy.course, "blobs", "bo", 5, "Oral exam")
    before = everything(toy)
    slip(toy)
    grader.undo(toy.course)
    assert everything(toy) == before


def test_undo_goes_back_step_by_step_to_nothing(toy):
    toy.check({"ana.keras": "good"})
    toy.check({"ana.keras": "fair"})
    assert "Changed: ana 4 -> 10" in toy.run("undo").stdout
    grader.undo(toy.course)
    assert toy.scores() == {} and not list(toy.root.glob("reports/*"))
    with pytest.raises(UsageError, match="nothing to undo"):
        grader.undo(toy.course)


def test_undo_keeps_what_someone_else_has_changed_since(toy):
    toy.check({"ana.keras": "good"})
    grader.override(toy.course, "blobs", "ana", 1, "First")
    with open_gradebook(toy.course) as database:
        Book(database, "blobs").overrides.put("ana", StoredOverride(Student("ana"), 2, "Second"))
    grader.undo(toy.course)
    assert toy.scores() == {"ana": 2}


def test_undo_never_brings_back_a_removed_student(toy):
    (roster := toy.root / "roster.csv").write_text("id,name\nan,An A\nbo,Bo B\n")
    folder = toy.batch({"an/net.keras": "good", "bo/net.keras": "fair"})
    (folder / "joana-notes.pdf").write_text("x")
    toy.check(folder, roster=roster)
    grader.override(toy.course, "blobs", "an", 3, "Oral exam")
    toy.check({"an.keras": "poor", "bo.keras": "good"}, roster=roster)
    grader.remove(toy.course, "an")
    grader.undo(toy.course)
    assert toy.scores() == {"bo": 4}
    assert "joana-notes" in (toy.root / "reports/blobs/index.html").read_text("utf-8")


def test_a_row_can_be_dropped_from_one_assignment(toy):
    toy.check(folder := toy.batch({"ana.keras": "good"}), "wider")
    toy.check(folder)
    assert toy.run("remove", "ana", "-a", "wider").returncode == 0
    assert (toy.scores(), toy.scores("wider")) == ({"ana": 10}, {})
    assert "wider" not in (toy.root / "reports/course.csv").read_text()


def test_a_data_import_can_be_undone(toy):
    def digest():
        return load_dataset(toy.course, toy.course.assignment("blobs")).digest

    digests = [digest()]
    for seed in (0, 1):
        x = np.random.default_rng(seed).normal(size=(900, 3))
        np.savez(toy.root / "own.npz", x=x, y=np.arange(900) % 3)
        grader.import_data(toy.course, "blobs", toy.root / "own.npz")
        digests.append(digest())
    assert len(set(digests)) == 3
    for expected in digests[-2::-1]:
        grader.undo(toy.course)
        assert digest() == expected


def test_a_signed_override_adds_and_survives_rescoring(toy):
    toy.check({"ana.keras": "fair"})
    for points, score in [("+1", 5), ("+2", 7), ("-1", 6)]:
        assert toy.run("override", "blobs", "ana", points, "--reason", "Regrade").returncode == 0
        assert toy.report("ana")["score"] == score
    with pytest.raises(UsageError, match="not 11"):
        grader.override(toy.course, "blobs", "ana", 5, "Too much", add=True)
    toy.edit("points = 4", "points = 5")
    toy.check()
    assert toy.scores() == {"ana": 7}


def test_the_course_table_keeps_up_with_every_assignment(toy):
    def total():
        return (toy.root / "reports/course.csv").read_text().splitlines()[1].split(",")[4]

    toy.edit("", DEADLINE)
    toy.check({"Lab_ana_attempt_2027-03-28-09-00-00_net.keras": "good"})
    toy.check({"ana.keras": "wide"}, "wider")
    assert total() == "19.0"
    toy.edit("penalty_per_day = 0.1", "penalty_per_day = 0.2")
    grader.override(toy.course, "wider", "ana", 3, "Oral exam")
    assert total() == "11.0"
    grader.override(toy.course, "blobs", "ana", 1, "Regrade", add=True)
    assert total() == "12.0"


def test_restore_keeps_a_released_secret_unless_told(toy, tmp_path):
    other = Toy.start(tmp_path / "last-year", toy.models)
    (other.course.private / "secret").write_text("another secret")
    archive = grader.backup(other.course)
    toy.course.record_release("blobs", "digest")
    with pytest.raises(UsageError, match="--replace"):
        grader.restore(archive, toy.root)
    assert toy.course.secret() == b"a fixed secret"
    assert grader.restore(archive, toy.root, replace=True).secret() == b"another secret"


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_course_is_called_that(toy):
    toy.check({"ana.keras": "good"})
    paths = [toy.course.private, *toy.course.private.glob("gradebook*")]
    for path in paths:
        path.chmod(0o500)
    done = toy.run("export", "blobs", "--to", "xlsx")
    for path in paths:
        path.chmod(0o700)
    assert "read-only" in done.stderr and "disk space" not in done.stderr
