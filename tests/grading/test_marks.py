"""Items that people mark: from the notebook that comes in to the score that goes out."""

import csv
import shutil
import subprocess
import sys
import zipfile

import pytest

import grader
from grader import handout
from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.grading.marking import Conflict, Marking
from grader.selfcheck import Lab
from tests.conftest import ROOT
from tests.grading.toy import DEADLINE
from tests.grading.written import MODEL_ANSWER, ask_questions, give, hand_in, notebook


@pytest.fixture
def answered(toy):
    ask_questions(toy)
    hand_in(
        toy,
        {"ana/blobs.keras": "good", "bo/blobs.keras": "fair", "cy/blobs.keras": "n1"},
        {
            "ana/Copy of my work.ipynb": notebook(toy, why="They are apart.", limits="No line."),
            "ana/blobs.ipynb": notebook(toy),
            "bo/blobs.ipynb": notebook(toy, why="They  are apart.\n"),
            "di/blobs.ipynb": notebook(toy, why="Luck."),
        },
    )
    return toy


def statuses(toy):
    return {student: row["status"] for student, row in toy.grades().items()}


def test_a_score_waits_for_its_marks_and_a_missing_part_costs_only_its_items(answered):
    toy = answered
    assert [toy.scores()[s] for s in ("ana", "bo", "di")] == [None] * 3
    assert toy.grades()["ana"]["status"] == "pending"
    assert float(toy.grades()["ana"]["automatic"]) == 10
    assert toy.scores()["cy"] == toy.standing("cy").result.automatic > 0
    give(toy, ["ana,why,3,Good,ta1", "di,why,1,,ta1"])
    assert toy.scores()["ana"] is None
    give(toy, ["ana,limits,1.5,,ta2", "di,limits,0,,ta2"])
    row = toy.grades()["ana"]
    assert [float(row[c]) for c in ("score", "max_score", "why", "limits")] == [14.5, 15, 3, 1.5]
    assert toy.report("ana")["checks"][1]["comment"] == "Good"
    assert (toy.scores()["di"], statuses(toy)["di"]) == (1, "failed")

    grader.override(toy.course, "blobs", "ana", -2, "Regraded", add=True)
    toy.edit("bar = 0.5", "bar = 0.4")
    toy.check()
    assert toy.scores()["ana"] == 12.5


def test_a_mark_belongs_to_the_work_that_was_marked(answered):
    toy = answered
    rows = ["ana,why,3,,ta", "ana,limits,2,,ta"]
    give(toy, rows)
    hand_in(toy, {}, {"ana/again.ipynb": notebook(toy, why="They are apart.", limits="Much.")})
    assert (toy.grades()["ana"]["why"], toy.grades()["ana"]["limits"]) == ("3.0", "")
    with pytest.raises(UsageError, match="Row 3: ana has handed in other work"):
        give(toy, rows)
    grader.undo(toy.course)
    assert toy.scores()["ana"] == 15
    toy.check({"ana/blobs.keras": "fair"})
    assert toy.scores()["ana"] == 9
    assert [e.score for e in toy.standing("ana").earlier if e.file_name == "blobs.keras"] == [10]


def test_an_unusable_notebook_costs_its_items_and_replaces_no_good_one(answered, monkeypatch):
    toy = answered
    monkeypatch.setattr("grader.intake.documents.MOST_MEGABYTES", 1)
    documents = {"ana/x.ipynb": "{", "ed/x.ipynb": '{"cells": [', "flo/x.ipynb": " " * 2**21}
    hand_in(toy, {"ed/blobs.keras": "good", "flo/blobs.keras": "good"}, documents)
    for student, code in {"ed": "damaged-notebook", "flo": "large-document"}.items():
        assert toy.scores()[student] == 10
        assert code in [finding["code"] for finding in toy.report(student)["findings"]]
    assert statuses(toy)["ana"] == "pending"


def test_two_notebooks_with_different_answers_are_a_question(toy):
    ask_questions(toy)
    documents = {f"ana/{name}.ipynb": notebook(toy, why=name) for name in ("one", "two")}
    [graded] = hand_in(toy, {"ana/blobs.keras": "good"}, documents, assignment=None).graded
    assert statuses(toy) == {"ana": "held"}
    grader.answer(toy.course, "blobs", graded.questions[0].key, "two.ipynb")
    marking = Marking(toy.course, "blobs")
    assert [marking.cells(work)[0]["source"] for work in marking.work("why")] == ["two"]


def test_only_the_work_that_came_late_is_penalised(toy):
    ask_questions(toy, DEADLINE)

    def download(time, files):
        name = f"100001-200001 - Ana Lima - {time}"
        models = {f"{name}/blobs.keras": "good"} if "26" in time else {}
        hand_in(toy, models, {f"{name}/{file}": content for file, content in files.items()})

    download("Mar 26, 2027 1000 AM", {"a.ipynb": notebook(toy, why="Apart.")})
    download("Mar 29, 2027 1000 AM", {"a.ipynb": notebook(toy, why="Apart.", limits="Rings.")})
    give(toy, ["Ana Lima,why,3,,", "Ana Lima,limits,2,,"])
    [standing] = grader.standings(toy.course, "blobs")
    assert (standing.score, standing.penalty, standing.days_late) == (14.6, 0.4, 2)


def test_an_item_added_after_the_check_is_not_a_zero(toy):
    folder = toy.batch({"ana/blobs.keras": "good", "bo/blobs.keras": "good"})
    toy.check(folder)
    ask_questions(toy)
    write_atomically(folder / "ana/a.ipynb", notebook(toy, why="Apart."))
    toy.check()
    assert toy.scores() == {"ana": None, "bo": None}
    toy.check(folder)
    assert toy.scores() == {"ana": None, "bo": 10}


def test_marking_groups_conflicts_rubrics_and_history(answered):
    toy, marking = answered, Marking(answered.course, "blobs")
    assert marking.question("why").startswith("Why can")
    assert marking.model_answer("why") == MODEL_ANSWER
    names = [[[w.student.id for w in g] for g in marking.groups(i)] for i in ("why", "limits")]
    assert names == [[["ana", "bo"], ["di"]], [["ana"], ["bo", "di"]]]
    group, (apart, clear) = marking.groups("why")[0], marking.rubric("why")
    first = marking.save("why", group[1:], 1, marker="ta1", expected={})
    with pytest.raises(Conflict, match="ta1"):
        marking.save("why", group, lines=[apart.key], marker="ta2", expected={})
    assert list(marking.marks("why")) == ["bo"]
    seen = {"bo": first["bo"].revision}
    marking.save("why", group, lines=[apart.key, clear.key], marker="ta2", expected=seen)
    marking.save_line("why", apart.key, "Apart", 0.5, "ta1")
    assert {s.student.id for s in marking.publish().affected} >= {"ana", "bo"}
    assert [toy.grades()[s]["why"] for s in ("ana", "bo")] == ["1.5", "1.5"]
    assert marking.publish() is None
    assert [mark.marker for mark in marking.history("why", "bo")] == ["ta1", "ta2"]
    slip = marking.save_line("limits", None, "No example", -0.5, "ta1")
    [mark] = marking.save(
        "limits", marking.groups("limits")[0], lines=[slip.key], marker="ta1", expected={}
    ).values()
    assert marking.points("limits", mark) == 1.5
    marking.remove_line("limits", slip.key, "ta1")
    assert marking.points("limits", mark) is None


def test_a_saved_mark_outlives_a_kill_and_reaches_the_reports(answered):
    script = (
        "import os, grader; from grader.grading.marking import Marking;"
        "m = Marking(grader.Course.find(), 'blobs');"
        "m.save('why', m.work('why')[:1], 2, marker='ta', expected={}); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=answered.root).returncode == -9
    grader.export(answered.course, "blobs", "xlsx")
    assert answered.report("ana")["checks"][1]["points"] == 2


def test_an_import_names_every_wrong_row_and_changes_nothing(answered):
    toy = answered
    give(toy, ["di,why,1,,ta1"])
    rows = ["bo,limits,1,,", "zed,why,1,,", "ana,whi,1,,", "ana,why,4,,", "ana,why,yes,,"]
    rows += ["bo,why,1,,ta1", "bo,why,2,,ta2", "di,why,2,,ta2", "di,limits,,Hm,", "ana,why,1,5,a,b"]
    with pytest.raises(UsageError) as error:
        give(toy, rows)
    lines = str(error.value).splitlines()[1:]
    assert [int(line.split()[1][:-1]) for line in lines] == [3, 4, 5, 6, 8, 9, 10, 11]
    assert "ta2 gives di 2 for `why`, but ta1 gave 1" in lines[5]
    assert Marking(toy.course, "blobs").marks("limits") == {}

    give(toy, ["di,why,1.5,,ta1"])  # A marker may correct themselves, but not by an older file.
    with pytest.raises(UsageError, match="gave 1.5"):  # noqa: RUF043
        give(toy, ["di,why,1,,ta1"])
    give(toy, ["di,why,2,,ta2"], overwrite=True)
    assert grader.undo(toy.course).command == "marks import"
    assert toy.grades()["di"]["why"] == "1.5"
    history = Marking(toy.course, "blobs").history("why", "di")
    assert [mark.points for mark in history] == [1, 1.5, 2, 1.5]


def test_a_table_goes_out_and_comes_back_as_people_save_it(answered):
    toy = answered
    header = "Marks, week 3\n\nMarker;Student ;ITEM;Points;Comments"
    give(toy, ["Zé;ANA;Why;2,5;=1+1", ";;;;"], header=header)
    path = grader.export_marks(toy.course, "blobs")
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    assert rows[1:3] == [["ana", "why", "2.5", "'=1+1", "Zé"], ["bo", "why", "", "", ""]]
    assert grader.import_marks(toy.course, "blobs", path).marks == 0

    path.write_text(path.read_text("utf-8-sig").replace("bo,why,", "bo,why,2"))
    hand_in(toy, {}, {"bo/new.ipynb": notebook(toy, why="I have changed my mind.")})
    with pytest.raises(UsageError, match="bo has handed in other work"):
        grader.import_marks(toy.course, "blobs", path)
    grader.export_marks(toy.course, "blobs")
    [kept] = path.parent.glob("marks-*.csv")
    assert "bo,why,2" in kept.read_text()


def test_backup_remove_and_undo_cover_the_notebooks(answered, tmp_path):
    toy = answered

    def kept():
        files = (f for f in toy.course.private.rglob("*") if f.is_file())
        return b"".join(file.read_bytes() for file in files)

    give(toy, ["di,why,1,A private remark,ta"])
    course = grader.restore(grader.backup(toy.course), tmp_path / "elsewhere")
    marking = Marking(course, "blobs")
    assert marking.cells(marking.work("why")[-1])[0]["source"] == "Luck."
    assert b"Luck." in kept()
    grader.remove(toy.course, "di")
    assert b"Luck." not in kept()
    assert b"A private remark" not in kept()
    while "ana" in toy.scores():
        grader.undo(toy.course)
    assert b"They are apart." not in kept()


def test_an_assignment_with_no_model(toy):
    folder = toy.root / "assignments/essay"
    spec = 'title = "Essay"\nweight = 2\n[[checks]]\nmanual = "report"\nwork = "pdf"\npoints = 5\n'
    write_atomically(folder / "assignment.toml", spec)
    lesson = '{% extends "handout.md.j2" %}{% block lesson %}Write a report.{% endblock %}'
    write_atomically(folder / "lesson.md.j2", lesson)
    shutil.copytree(ROOT / "student_template", toy.root / "student_template")
    released = handout.release(toy.course, toy.course.assignment("essay"))
    assert "essay.keras" not in (released / "essay.ipynb").read_text()
    assert Lab(released / "essay_selfcheck.zip").seed(7) == 7
    toy.check({"ana.keras": "good", "bo.keras": "fair"})
    with zipfile.ZipFile(toy.root / "essays.zip", "w") as archive:
        archive.writestr("essays/ana.pdf", "%PDF-1.4 Ana's")
        archive.writestr("essays/bo/report.pdf", "%PDF-1.4 Bo's")
    toy.check(toy.root / "essays.zip", "essay")
    assert toy.scores("essay") == {"ana": None, "bo": None}
    marking = Marking(toy.course, "essay")
    assert marking.path(marking.work("report")[0].files[0]).read_text() == "%PDF-1.4 Ana's"
    (toy.root / "given.csv").write_text("student,points\nana,4\n")
    assert "Marks imported: 1." in toy.run("marks", "import", "essay", "given.csv").stdout
    with (toy.root / "reports/course.csv").open() as file:
        totals = [(row["total"], row["max_score"]) for row in csv.DictReader(file)]
    assert totals == [("18.0", "20.0"), ("", "20.0")]
    assert (
        "bo: no mark, as the status is `pending`."
        in grader.export(toy.course, "essay", "xlsx").skipped
    )


def test_an_oral_needs_only_a_roster(toy):
    spec = 'title = "Oral"\n[[checks]]\nmanual = "oral"\npoints = 5\n'
    write_atomically(toy.root / "assignments/oral/assignment.toml", spec)
    (toy.root / "class.csv").write_text("username,name\nana,Ana Lima\nbo,Bo Berg\n")
    toy.check(None, "oral", roster=toy.root / "class.csv")
    give(toy, ["Ana Lima,oral,4,,"], "oral")
    assert toy.scores("oral") == {"ana": 4, "bo": None}
    give(toy, ["bo,oral,0,,"], "oral")
    assert [s.result.status for s in grader.standings(toy.course, "oral")] == ["passed", "failed"]


def test_a_model_answer_is_for_the_instructor_only(toy):
    ask_questions(toy)
    assert MODEL_ANSWER in (toy.root / "reference_solutions/blobs/instructor.ipynb").read_text()
    with zipfile.ZipFile(toy.root / "handouts/blobs/blobs_selfcheck.zip") as kit:
        assert not any(b"Says that they are apart" in kit.read(name) for name in kit.namelist())
    with (toy.root / "assignments/blobs/lesson.md.j2").open("a") as lesson:
        lesson.write(f"\n**Hint:** {MODEL_ANSWER.lower()}")
    with pytest.raises(UsageError, match="holds the model answer to `why`"):
        handout.release(toy.course, toy.course.assignment("blobs"))


@pytest.mark.parametrize(
    ("top", "more", "problem"),
    [
        ("", '[[checks]]\nexercise = "Oral"\npoints = 1', "two checks are named `oral`"),
        ("", '[[checks]]\nmanual = "score"\npoints = 1', "a column of grades.csv"),
        ("", '[[checks]]\nmetric = "r2"\nbar = 0.5\npoints = 1', "task: this key is required"),
        ("", 'rubric = [{ text = "Superb", points = 6 }]', "worth more than the check's 5"),
        ("leaderboard = true", "", "`leaderboard` needs a `task`"),
    ],
)
def test_a_spec_that_cannot_be_marked_is_refused(tmp_path, top, more, problem):
    spec = f'title = "Oral"\n{top}\n[[checks]]\nmanual = "oral"\npoints = 5\n{more}'
    write_atomically(tmp_path / "assignments/oral/assignment.toml", spec)
    with pytest.raises(UsageError, match=problem):
        grader.Course(tmp_path).assignment("oral")
