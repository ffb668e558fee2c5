"""Backups written by earlier releases. Add one for each new format; never rewrite one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import grader
from grader.gradebook import Book, gradebook_path, open_gradebook
from tests.grading.toy import Toy

BACKUPS = sorted(Path(__file__).with_name("released").glob("*.zip"))
SCORES = {"absent": 0, "broken": 0, "extended": 10, "late": 8, "marked": 7, "twice": 4}


@pytest.mark.parametrize("backup", BACKUPS, ids=lambda path: path.stem)
def test_a_stored_course_opens_whole(backup, tmp_path, toy_models):
    toy = Toy(grader.restore(backup, tmp_path), toy_models)
    assert toy.scores() == SCORES
    assert toy.standing("twice").attempts == 2
    result = toy.standing("extended").result
    assert [layer.kind for layer in result.summary.layers] == ["Dense"]
    assert sum(map(sum, result.confusion)) == result.performance["validation"].examples
    toy.edit("points = 4", "points = 5")
    toy.check({"new.keras": "good"})
    assert toy.scores() == SCORES | {"twice": 5, "new": 10}


def test_the_first_format_keeps_predictions_and_current_overrides(tmp_path, toy_models):
    toy = Toy(grader.restore(BACKUPS[0], tmp_path), toy_models)
    with closing(sqlite3.connect(gradebook_path(toy.course))) as connection, connection:
        change = "details = json_set(details, '$.practice', '[0, 1]')"
        connection.execute(f"UPDATE attempts SET {change} WHERE student = 'late'")
    with open_gradebook(toy.course) as database:
        attempts = Book(database, "blobs").attempts_by_student()
    assert attempts["late"][0].parts["predictions"].text == "[0, 1]"
    assert list(attempts["marked"][0].parts) == ["model"]
    assert not toy.standing("marked").override.outdated
