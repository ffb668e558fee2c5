"""Backups written by earlier releases. Add one for each new format; never rewrite one."""

from pathlib import Path

import pytest

import grader
from tests.grading.toy import Toy

BACKUPS = sorted(Path(__file__).with_name("released").glob("*.zip"))
SCORES = {"absent": 0, "broken": 0, "extended": 10, "late": 8, "marked": 7, "twice": 4}


@pytest.mark.parametrize("backup", BACKUPS, ids=lambda path: path.stem)
def test_a_stored_course_opens_whole(backup, tmp_path, toy_models):
    toy = Toy(grader.restore(backup, tmp_path), toy_models)
    assert toy.scores() == SCORES
    assert toy.standing("twice").attempts == 2
    toy.edit("points = 4", "points = 5")
    toy.check({"new.keras": "good"})
    assert toy.scores() == SCORES | {"twice": 5, "new": 10}
