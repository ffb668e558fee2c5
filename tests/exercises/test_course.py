"""Exercises in the commands that an instructor runs."""

import json
import shutil
from contextlib import nullcontext

import pytest

from grader.base.errors import UsageError
from grader.exports.gradescope import autograder, build_bundle
from grader.grading import run
from grader.handout import build
from grader.verify.exercises import verify_exercises
from tests.exercises.drill import HIDDEN, answered, as_file, solved_cells
from tests.handout.courses import add_to_lesson, released, replace_in, unpacked
from tests.intake.downloads import write_tree

SOLUTIONS = "reference_solutions/iris"


def test_verify_names_each_way_in_which_the_tests_misjudge(course, pool):
    replace_in(course, f"{SOLUTIONS}/solution.py", "2 * number", "abs(2 * number)")
    replace_in(course, "assignments/iris/lesson.md.j2", "slot=total\n", "slot=total\ntotal = 90\n")
    wrong = "# %% total none\ntotal = 0\n# %% total lucky\ntotal = 90.0\n"
    (course.root / SOLUTIONS / "wrong_answers.py").write_text(wrong)
    right = "# %% double sum\ndouble = lambda n: n + n\n# %% total text\ntotal = '90'\n"
    (course.root / SOLUTIONS / "right_answers.py").write_text(right)
    report = verify_exercises(course, build(course, course.assignment("iris")), pool)
    assert report.faults == (
        "The solution to `double` fails `other numbers [2]`. The hidden answer is 147038. "
        "assert 0.5 == (2 * -0.25)",
        "The untouched handout passes `rows` of `total`.",
        "The wrong answer `lucky` to `total` passes every test.",
        "The right answer `text` to `total` fails `rows`. Count the rows. assert '90' == 90",
    )


def test_verify_names_a_test_that_an_earlier_exercise_passes(course, pool):
    replace_in(course, "assignments/iris/test_public.py", "notebook.total == 90", "notebook.double")
    report = verify_exercises(course, build(course, course.assignment("iris")), pool)
    assert report.faults == ("With only `total` left blank, the solution passes its `rows`.",)


def test_a_release_holds_the_public_tests_and_refuses_a_hidden_one(course):
    files = dict(unpacked(released(course, "iris").with_suffix(".zip").read_bytes()))
    assert b"Twice 2 is 4." in files["test_public.py"]
    assert not any(b"147038" in content for content in files.values())

    add_to_lesson(course, "iris", f"```python\n{HIDDEN}\n```")
    with pytest.raises(UsageError, match="the hidden test `test_other_numbers`"):
        released(course, "iris")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('@pytest.mark.exercise("total")\n', "", "needs `@pytest.mark.exercise"),
        ("test_rows(notebook)", "test_rows(notebook, capsys)", "the fixture `capsys`"),
        ("import pytest", "import pytest(", "SyntaxError"),
    ],
)
def test_a_test_that_cannot_give_a_mark_is_named(course, old, new, words):
    replace_in(course, "assignments/iris/test_public.py", old, new)
    with pytest.raises(UsageError, match=words):
        released(course, "iris")


@pytest.fixture
def notebooks(course):
    released(course, "iris")
    cells = solved_cells(course)[1]
    changes = {
        "ana": {},
        "ben": {"double": "double = lambda n: abs(2 * n)", "total": "total = '<b>'"},
        "eva": {
            "double": "double = lambda n: abs(2 * n)",
            "total": "from no_such_library import total",
        },
    }
    return {
        name: as_file(answered(cells, network="pass", **own), kernelspec={"name": "conda-env-tf"})
        for name, own in changes.items()
    }


def test_a_class_is_marked_and_marked_again_after_a_test_is_mended(
    course, notebooks, pool, tmp_path, monkeypatch
):
    monkeypatch.setattr(run, "open_pool", lambda *_: nullcontext(pool))
    write_tree(tmp_path / "in", {f"{n}/Untitled7.ipynb": file for n, file in notebooks.items()})
    [graded] = run.check(course, [tmp_path / "in"], "iris").graded
    assert {s.student.id: s.score for s in graded.standings} == {"ana": 6, "ben": 2, "eva": None}
    assert sum("`no_such_library`" in note for note in graded.notes) == 1
    [page] = [
        path.read_text()
        for path in graded.folder.rglob("*.html")
        if "ben" in str(path.relative_to(graded.folder))
    ]
    assert "Count the rows." in page and "other numbers [2] (hidden test)" in page
    assert "&lt;b&gt;" in page and "147038" not in page
    overview = "".join(path.read_text() for path in graded.folder.glob("*.html"))
    assert "double: other numbers [2]" in overview

    replace_in(course, f"{SOLUTIONS}/test_hidden.py", "-0.25]", "0.25, 7]")
    [graded] = run.check(course, [], "iris").graded
    assert list(map(str, graded.changes)) == ["Changed: ben 2 -> 3"]
    assert "Changed: eva `double` 2 -> 3" in graded.notes


def test_a_file_that_a_test_reads_counts_as_part_of_it(
    course, notebooks, pool, tmp_path, monkeypatch
):
    monkeypatch.setattr(run, "open_pool", lambda *_: nullcontext(pool))
    monkeypatch.setattr(autograder, "Pool", lambda *_, **__: nullcontext(pool))
    test = """import pathlib, pytest
@pytest.mark.exercise("double")
def test_case(notebook):
    number = int((pathlib.Path(__file__).parent / "cases" / f"{1}.txt").read_text())
    assert notebook.double(number) == 2 * number
"""
    write_tree(course.root / SOLUTIONS, {"test_hidden.py": test.encode(), "cases/1.txt": b"-3"})
    write_tree(tmp_path / "submission", {"ben/mine.ipynb": notebooks["ben"]})
    [before] = run.check(course, [tmp_path / "submission"], "iris").graded[0].standings
    (course.root / SOLUTIONS / "cases/1.txt").write_text("3")
    [after] = run.check(course, [], "iris").graded[0].standings
    assert (before.score, after.score) == (1.5, 3)

    bundle = build_bundle(course, course.assignment("iris"), tmp_path)
    shutil.unpack_archive(bundle, tmp_path / "source")
    assert autograder.grade(tmp_path)["score"] == 3
    assert not list((tmp_path / "source").rglob("solution.py"))


def test_gradescope_shows_public_tests_at_once_and_points_later(
    course, notebooks, pool, tmp_path, monkeypatch
):
    monkeypatch.setattr(autograder, "Pool", lambda *_, **__: nullcontext(pool))
    bundle = build_bundle(course, course.assignment("iris"), tmp_path)
    shutil.unpack_archive(bundle, tmp_path / "source")
    write_tree(tmp_path / "submission", {"mine.ipynb": notebooks["ben"]})
    results = autograder.grade(tmp_path)
    visible = json.dumps([test for test in results["tests"] if test["visibility"] == "visible"])
    assert results["score"] == 2
    assert (
        "Count the rows." in visible and "other numbers" not in visible and "score" not in visible
    )

    asks = answered(solved_cells(course)[1], double="double = lambda n: 4\n1 / 0", network="pass")
    write_tree(tmp_path / "submission", {"mine.ipynb": as_file(asks)})
    tests = autograder.grade(tmp_path)["tests"]
    assert [t["visibility"] for t in tests if "ZeroDiv" in t["output"]] == ["after_due_date"]

    write_tree(tmp_path / "submission", {"mine.ipynb": notebooks["eva"]})
    results = autograder.grade(tmp_path)
    assert results["extra_data"]["status"] == "pending"
    assert [t["visibility"] for t in results["tests"] if "no_such_l" in t["output"]] == ["hidden"]

    write_tree(tmp_path / "submission", {"mine.ipynb": notebooks["ben"], "z.ipynb": as_file(asks)})
    assert autograder.grade(tmp_path)["extra_data"]["status"] == "held"
