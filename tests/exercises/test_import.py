"""Importing nbgrader and Otter source notebooks, and the marks that the result gives."""

import json

import pytest

from grader.base.errors import UsageError
from grader.draft.notebook import import_notebook
from grader.exercises.plan import cells_of
from grader.grading.exercises import ExerciseGrader
from grader.handout import build, release
from grader.handout.solution import model_answers, solution_file, solved
from tests.exercises.drill import answered, code
from tests.handout.courses import new_course


def cell(source, kind="code", shows=None, **role):
    outputs = [{"output_type": "execute_result", "data": {"text/plain": shows}}] if shows else []
    return {"cell_type": kind, "source": source, "outputs": outputs, "metadata": {"nbgrader": role}}


def raw(source):
    return cell(source, "raw")


NBGRADER = [
    cell("import math\ndef check(got, wanted):\n    assert math.isclose(got, wanted)"),
    cell("Halve it, as in {{ this }}:\n\n```python\nhalf(4)\n```", "markdown"),
    cell(
        "def half(n):\n    ### BEGIN SOLUTION\n    return n / 2\n    ### END SOLUTION",
        solution=True,
        grade_id="half",
    ),
    cell("two = half(4)"),
    cell("assert two == 2", grade=True, grade_id="even", points=1),
    cell(
        "n = 8\ncheck(half(n), 4)\n### BEGIN HIDDEN TESTS\ncheck(half(n + 1), 4.5)\n"
        "### END HIDDEN TESTS",
        grade=True,
        grade_id="odd",
        points=3,
    ),
    cell("### AUTOTEST half(2)", grade=True, grade_id="auto", points=0.5),
    cell("Why halve?", "markdown"),
    cell("To share.", "markdown", solution=True, grade=True, grade_id="why", points=2),
]
OTTER = [
    raw("# BEGIN QUESTION\nname: cube\npoints: 5"),
    raw("# BEGIN SOLUTION"),
    cell("def cube(n):\n    result = n**3  # SOLUTION\n    return result"),
    raw("# END SOLUTION"),
    raw("# BEGIN TESTS"),
    cell("cube(1)", shows="1"),
    cell('""" # BEGIN TEST CONFIG\npoints: 3\n""" # END TEST CONFIG\ncube(0) == 0', shows="True"),
    cell("# HIDDEN\nassert cube(3) == 27"),
    raw("# END TESTS"),
    raw("# END QUESTION"),
]


def imported(tmp_path, cells):
    course, path = new_course(tmp_path / "course"), tmp_path / "source.ipynb"
    path.write_text(json.dumps({"cells": cells}))
    return course, import_notebook(course, "lab", path)


def marker(course, pool):
    """Gives the only exercise's item, for the solution with some answers replaced."""
    assignment = course.assignment("lab")
    lesson, grader = build(course, assignment).cells, ExerciseGrader(course, assignment, pool)
    solution = cells_of(solved(lesson, solution_file(course, "lab")))
    return lambda *first, **answers: grader.items([*first, *answered(solution, **answers)], lesson)[
        0
    ]


def test_an_nbgrader_test_cell_is_all_or_nothing(tmp_path, pool):
    course, notes = imported(tmp_path, NBGRADER)
    points = {check.item: check.points for check in course.assignment("lab").checks}
    assert points == {"half": 4, "why": 2, "auto": 0.5}
    assert len(notes) == 1 and "AUTOTEST" in notes[0]
    files = build(course, course.assignment("lab")).files
    assert b"{{ this }}" in files["lab.ipynb"] and b"n / 2" not in files["lab.ipynb"]
    assert "4.5" not in (course.root / "assignments/lab/test_public.py").read_text()
    release(course, course.assignment("lab"))

    mark = marker(course, pool)
    assert mark().points == 4
    # The instructor's `check` runs on our side, so replacing it changes nothing.
    assert mark(half="half = lambda n: n // 2\ntwo = half(4)\ncheck = print").points == 1
    assert mark(half="half = two = None").points == 0


def test_each_otter_case_has_its_own_points(tmp_path, pool):
    course, notes = imported(tmp_path, OTTER)
    assert notes == []
    assert "result = ...\n" in (course.root / "assignments/lab/lesson.md.j2").read_text()
    mark = marker(course, pool)
    assert mark().points == 5
    assert mark(cube="cube = lambda n: n**2").points == 4
    assert mark(cube="cube = lambda n: 1").points == 1


def test_an_otter_question_can_be_all_or_nothing(tmp_path, pool):
    question = raw("# BEGIN QUESTION\nname: cube\nall_or_nothing: true")
    mark = marker(imported(tmp_path, [question, *OTTER[1:]])[0], pool)
    assert [mark().points, mark(cube="cube = lambda n: n**2").points] == [3, 0]


def test_an_answer_that_needs_a_keras_data_set_waits(tmp_path, pool):
    mark = marker(imported(tmp_path, OTTER)[0], pool)
    offline = (
        "import socket\ndef no_host(*_): raise socket.gaierror()\nsocket.getaddrinfo = no_host"
    )
    item = mark(code(offline), cube="cube = keras.datasets.mnist.load_data()")
    assert "downloads something" in item.exercise.waits


@pytest.mark.parametrize(
    ("cells", "words"),
    [([cell("x = 1")], "no cells that nbgrader grades"), (OTTER[:-1], "no `# END QUESTION`")],
)
def test_a_notebook_that_cannot_be_imported_leaves_nothing(tmp_path, cells, words):
    with pytest.raises(UsageError, match=words):
        imported(tmp_path, cells)
    assert not (tmp_path / "course/assignments/lab").exists()


def test_an_answer_cell_keeps_its_question_and_hides_its_hidden_lines(tmp_path):
    asked = "Why do we halve each number before we add it to the total?"
    written = f"{asked}\n=== BEGIN SOLUTION ===\nTo share.\n=== END SOLUTION ==="
    coded = (
        "### BEGIN SOLUTION\nn = 2\n### END SOLUTION\n"
        "### BEGIN HIDDEN TESTS\nassert n == 2\n### END HIDDEN TESTS"
    )
    graded = {"solution": True, "grade": True, "points": 1}
    cells = [
        cell(written, "markdown", grade_id="why", **graded),
        cell(coded, grade_id="n", **graded),
    ]
    course, notes = imported(tmp_path, cells)
    handout = (release(course, course.assignment("lab")) / "lab.ipynb").read_text("utf-8")
    assert asked in handout and "To share" not in handout and "n == 2" not in handout
    assert model_answers(course, "lab") == {"why": "To share."}
    assert notes == ["The hidden lines of cell 2, which is no test."]
