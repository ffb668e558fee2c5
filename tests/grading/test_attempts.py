"""Which attempt counts, and the questions that are asked where that cannot be told."""

import os
import shlex
import shutil
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import grader
from grader.base.errors import UsageError
from grader.gradebook import Attempt
from grader.grading.attempts import days_late
from grader.spec.assignment import Deadline
from tests.grading.toy import DEADLINE

ANA = "Ana Reis_11_assignsubmission_file/net.keras"


def blackboard(when, model, user="ana"):
    return {f"Blobs_{user}_attempt_2027-{when}-00_model.keras": model}


def worksheet(toy, day, status="Submitted for grading"):
    (path := toy.root / "worksheet.csv").write_text(
        "Identifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed,"
        "Last modified (submission),Last modified (grade),Feedback comments\n"
        f'Participant 11,Ana Reis,ana@example.org,"{status}",,10.00,Yes,"{day} 2027, 9:00 AM",-,\n'
    )
    return path


def answer(toy, label):
    (question,) = grader.open_questions(toy.course, "blobs")
    (choice,) = (choice for choice in question.choices if label in choice.label)
    return grader.answer(toy.course, "blobs", question.key, choice.value)


@pytest.mark.parametrize(
    ("uploads", "score"),
    [
        ([("good", 72), ("fair", 71)], 10),
        ([("good", 71), ("fair", 72), ("good", 71)], 4),
        ([("good", 71), ("fair", 72), ("good", 73)], 10),
        ([("fair", 100), ("good", 99)], 4),
    ],
)
def test_canvas_attachments_count_by_their_numbers(toy, uploads, score):
    for model, number in uploads:
        toy.check({f"reisana_3107_{number}_net.keras": model})
    assert toy.scores() == {"reisana_3107": score}


def test_going_back_to_an_earlier_file_counts_where_the_lms_dates_it(toy):
    for model, day in [("good", 1), ("fair", 2), ("good", 3), ("fair", 2)]:
        toy.check(blackboard(f"03-0{day}-09-00", model))
    assert (toy.standing("ana").attempts, toy.scores()) == (3, {"ana": 10})


def test_an_old_download_with_a_new_worksheet_changes_nothing(toy):
    for model, day in [("good", 1), ("fair", 2), ("good", 2)]:
        toy.check({ANA: model}, roster=worksheet(toy, f"{day} March"))
    assert toy.scores() == {"Ana Reis_11": 4}
    assert "fell from 10" in toy.standing("Ana Reis_11").alerts[0]


def test_a_late_file_counts_only_if_it_earns_as_much(toy):
    toy.edit("", DEADLINE)
    toy.check(
        blackboard("03-27-09-00", "good")
        | blackboard("03-27-13-00", "fair")
        | blackboard("03-27-09-00", "fair", "bo")
        | blackboard("03-27-13-00", "good", "bo")
    )
    assert toy.scores() == {"ana": 10, "bo": 9}
    assert "came late" in toy.standing("ana").alerts[0]
    grader.extend(toy.course, "blobs", "ana", "2027-03-28")
    assert toy.scores()["ana"] == 4


def test_the_best_attempt_counts_where_the_spec_says_so(toy, no_model_runs):
    toy.check(blackboard("03-01-09-00", "good") | blackboard("03-02-09-00", "fair"))
    assert toy.scores() == {"ana": 4}
    no_model_runs()
    toy.edit('title = "Blobs"', 'title = "Blobs"\nattempts = "best"')
    assert toy.scores() == {"ana": 10}


def test_the_night_when_the_clocks_go_back_is_one_day():
    deadline = Deadline(due="2027-10-30T23:59", time_zone=ZoneInfo("Europe/Lisbon"))
    attempt = Attempt("s", {}, submitted=datetime(2027, 10, 31, 23, 30))
    assert days_late(attempt, deadline, None) == 1


def test_moodles_extension_lifts_the_penalty(toy):
    toy.edit("", DEADLINE)
    status = "Submitted for grading - Extension granted until: Friday, 2 April 2027, 11:59 PM"
    toy.check({ANA: "good"}, roster=worksheet(toy, "1 April", status))
    assert toy.scores() == {"Ana Reis_11": 10}


def test_a_draft_is_held_until_it_is_submitted_or_answered_for(toy):
    toy.check({ANA: "good"}, roster=worksheet(toy, "1 March", "Draft (not submitted)"))
    assert toy.standing("Ana Reis_11").result.status == "held"
    answer(toy, "Nothing counts")
    assert toy.scores() == {"Ana Reis_11": 0}
    toy.check({ANA: "good"}, roster=worksheet(toy, "2 March"))
    assert toy.scores() == {"Ana Reis_11": 10}


def test_a_late_flag_with_no_time_asks_for_the_days(toy):
    toy.edit("", DEADLINE)
    toy.check({"reisana_LATE_3107_71_net.keras": "good", "lindbo_LATE_3108_72_net.keras": "poor"})
    assert toy.scores() == {"lindbo_3108": 0, "reisana_3107": None}
    answer(toy, "Ask me")
    answer(toy, "late: 3")
    assert toy.scores()["reisana_3107"] == 7


def test_the_printed_command_answers_without_the_download_and_for_good(toy):
    files = {"Ana O'Neil/first try.keras": "good", "Ana O'Neil/other.keras": "fair"}
    files |= {"bo/net.keras": "poor", "bo/net2.keras": "broken", "cy/net.keras": "good"}
    printed = toy.run("check", folder := toy.batch(files), "-a", "blobs").stdout
    assert printed.count("Question:") == 1 and "2 waiting" in printed
    assert toy.grades()["Ana O'Neil"]["status"] == "held"
    assert toy.scores() == {"Ana O'Neil": None, "bo": 0, "cy": 10}
    assert "grader answer" in (toy.root / "reports/blobs/index.html").read_text("utf-8")
    shutil.rmtree(folder)
    (command,) = (x for x in printed.splitlines() if "grader answer" in x and "first try" in x)
    assert toy.run(*shlex.split(command)[1:]).returncode == 0
    assert toy.report("Ana O'Neil")["score"] == 10
    assert toy.check(files).graded[0].questions == []


def test_a_wrong_answer_is_refused_and_records_nothing(toy):
    (question,) = toy.check({"ana/a.keras": "good", "ana/b.keras": "fair"}).graded[0].questions
    for key, value in [(question.key, "c.keras"), ("other", "a.keras")]:
        with pytest.raises(UsageError):
            grader.answer(toy.course, "blobs", key, value)
    assert grader.undo(toy.course).command == "check"


def test_a_second_model_goes_to_the_assignment_that_it_fits(toy):
    files = {"ana/lab1.keras": "good", "ana/lab2.keras": "wide"}
    toy.check(files | {"bo/blobs.keras": "fair", "bo/net.keras": "wide"}, None)
    assert (toy.scores(), toy.scores("wider")) == ({"ana": 10, "bo": 4}, {"ana": 10, "bo": 10})
    grader.undo(toy.course)
    toy.check(files)
    assert toy.scores() == {"ana": 10}


def test_a_guessed_assignment_never_replaces_a_mark(toy):
    toy.check({"ana.keras": "good"})
    toy.check(guess := toy.batch({"ana.keras": "fair"}), None)
    assert toy.scores() == {"ana": None}
    answer(toy, "earns 10")
    assert toy.scores() == {"ana": 10}
    toy.check(guess)
    assert toy.scores() == {"ana": 4}


@pytest.mark.parametrize("together", [True, False])
def test_an_answer_about_folders_checks_the_download_again(toy, together):
    root = toy.batch({"Mon/group1/blobs.keras": "good", "Tue/group1/blobs.keras": "fair"})
    days = [root / "Mon", root / "Tue"]
    for paths in [days] if together else [days[:1], days[1:]]:
        grader.check(toy.course, paths, "blobs")
    assert set(toy.scores().values()) == {None}
    graded = answer(toy, "its own people")
    assert sorted(toy.scores().values()) == [4, 10] and not graded.questions and not graded.waiting
    assert len(list(toy.root.glob("reports/blobs/students/*.json"))) == 2
    grader.undo(toy.course)
    assert set(toy.scores().values()) == {None}


def test_teammates_share_a_mark_and_an_override(toy):
    (roster := toy.root / "teams.csv").write_text(
        "Name,Username,Group\nAna A,ana,Team Red\nBo B,bo,Team Red\nCy C,cy,Team Blue\n"
    )
    toy.check({"Team Red/net.keras": "fair"}, roster=roster)
    assert toy.scores() == {"ana": 4, "bo": 4, "cy": 0} and toy.report("bo")["score"] == 4
    grader.override(toy.course, "blobs", "Team Red", 6, "Demonstration")
    grader.override(toy.course, "blobs", "bo", 1, "Wrote the report", add=True)
    assert toy.scores() == {"ana": 6, "bo": 7, "cy": 0}


def test_a_file_that_fits_several_assignments_is_no_zero(toy):
    shutil.copytree(toy.root / "assignments/blobs", toy.root / "assignments/twin")
    files = {"ana/blobs.keras": "good", "ana/wider.keras": "wide", "bo/net.keras": "fair"}
    toy.check(files, None)
    assert toy.scores() == {"ana": 10, "bo": 4}
    grader.undo(toy.course)
    toy.check(files | {"cy/twin.keras": "good"}, None)
    assert toy.scores()["bo"] is None and toy.scores("twin")["bo"] is None
    answer(toy, "earns 4")
    assert toy.scores()["bo"] == 4


def test_teammates_who_each_hand_in_the_file_are_no_copies(toy):
    import keras

    layers = [keras.Input((3,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(3, "softmax")]
    model, rng = keras.Sequential(layers), np.random.default_rng(0)
    model.set_weights([rng.normal(size=weights.shape) for weights in model.get_weights()])
    (folder := toy.root / "download").mkdir()
    for name in ("ana", "bo", "cy"):
        model.save(folder / f"{name}.keras")
    (roster := toy.root / "teams.csv").write_text("Username,Group\nana,Red\nbo,Red\ncy,Blue\n")
    toy.check(folder, roster=roster)
    pairs = (toy.root / "reports/blobs/similarity.csv").read_text().splitlines()[1:]
    assert [pair.split(",")[:2] for pair in pairs] == [["ana", "cy"], ["bo", "cy"]]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("old", "new", "score"), [("good", "fair", 4), ("fair", "good", 10)])
def test_an_undated_file_that_looks_older_replaces_no_mark_unasked(toy, packed, old, new, score):
    last_week = toy.batch({"ana.keras": old, "bo.keras": "good"})
    os.utime(last_week / "ana.keras", (time.time() - 7 * 86400,) * 2)
    if packed:
        last_week = Path(shutil.make_archive(toy.root / "class", "zip", last_week))
    toy.check({"ana.keras": new, "cy.keras": "good"})
    toy.check(last_week)
    assert toy.scores() == {"ana": None, "bo": 10, "cy": 10}
    answer(toy, f"earns {score}")
    assert toy.scores()["ana"] == score


def test_another_download_of_the_same_name_does_not_end_a_wait(toy):
    first = toy.batch({"submissions/owls_101_3108_88413_net.keras": "good"}) / "submissions"
    toy.check(first)
    (sheet := toy.root / "sheet.csv").write_text("Student,ID,Section,Blobs (1)\nCy C,3108,A,\n")
    done = grader.export(toy.course, "blobs", "canvas", sheet=sheet, out_of=10)
    assert (
        done.skipped[0].startswith("Which Canvas user") and "3108" not in done.files[0].read_text()
    )
    toy.check(toy.batch({"submissions/bo_77_88000_net.keras": "fair"}) / "submissions")
    assert toy.scores() == {"bo_77": 4, "owls_101": None, "owls_101_3108": None}
    (toy.root / "moved").mkdir()
    (roster := toy.root / "teams.csv").write_text("Name,Group\nCy C,Owls 101\nBo,\n")
    toy.check(first.rename(toy.root / "moved/submissions"), roster=roster)
    assert toy.scores() == {"bo_77": 4, "Cy C": 10}


def test_no_zero_is_exported_while_an_extension_runs(toy):
    toy.edit("", DEADLINE)
    (sheet := toy.root / "sheet.csv").write_text(
        "Username,Blobs [Total Pts: 10 Score] |7\nana,\nbo,\ncy,\n"
    )
    toy.check({"ana.keras": "good"}, roster=sheet)
    grader.extend(toy.course, "blobs", "bo", "2099-01-01")
    [path] = grader.export(toy.course, "blobs", "blackboard", sheet=sheet).files
    assert path.read_text().splitlines()[1:] == ['"ana","10"', '"cy","0"']
