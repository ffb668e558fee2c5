import json

import pytest

from grader.base.errors import UsageError
from grader.verify import verify
from grader.verify.verification import Margin
from tests.handout.courses import replace_in

WRONG = "reference_solutions/fire-theft/wrong_attempts.py"


def without_exercises(course, name):
    spec = course.root / "assignments" / name / "assignment.toml"
    spec.write_text(spec.read_text("utf-8").split("# The model is trivial")[0], "utf-8")
    for tests in course.root.glob(f"*/{name}/test_*.py"):
        tests.unlink()


def test_a_sound_assignment_verifies_and_leaves_no_record(course):
    for answers in course.root.glob("reference_solutions/fire-theft/*_answers.py"):
        answers.write_text(answers.read_text("utf-8").split("\n# %%")[0])  # One of each is enough.
    verification = verify(course, course.assignment("fire-theft"), seeds=2)
    text = "\n".join(verification.lines())
    assert verification.ok, text
    assert "passed 2 of 2" in text
    assert "bar 1.02 × baseline: margin +0.02" in text
    assert "`stopped-early` got `failed`, as it should, in 2 of 2" in text
    assert "`untrained` got `failed` (untrained), as it should, in 1 of 1" in text
    assert not course.releases()
    assert {path.name for path in course.private.iterdir()} == {
        *(".gitignore", "data", "reference", "secret")
    }
    assert (course.private / "reference" / "fire-theft.keras").exists()
    executed = json.loads((course.private / "reference" / "fire-theft.ipynb").read_bytes())
    assert "Self-check passed" in str(executed["cells"][-1]["outputs"])


def test_an_unfair_bar_and_a_wrong_verdict_are_both_reported(course):
    without_exercises(course, "fire-theft")
    (course.root / "assignments/fire-theft/lesson.md.j2").write_text(
        '{% extends "generic.md.j2" %}'
    )
    (course.root / "reference_solutions/fire-theft/solution.py").write_text(
        "# %% model\nmodel = keras.Sequential([keras.Input((1,)), layers.Dense(1)])"
    )
    (course.root / WRONG).write_text(
        "# %% exact verdict=failed\nmodel = reference\n"
        "w, b = np.polyfit(x_train[:, 0], y_train[:, 0], 1)\n"
        "model.set_weights([np.array([[w]]), np.array([b])])"
    )
    verification = verify(course, course.assignment("fire-theft"))
    text = "\n".join(verification.lines())
    assert not verification.ok
    assert "passed 0 of 1" in text
    assert "Finding: This model was never trained" in text
    assert "`exact` should get `failed`, but got `passed`" in text


def test_a_cell_that_raises_is_shown(course):
    without_exercises(course, "curve")
    replace_in(course, "student_template/setup.py.j2", "import os\n", "1 / 0\nimport os\n")
    verification = verify(course, course.assignment("curve"))
    assert not verification.ok
    assert verification.lines()[:2] == [
        "curve: NOT verified",
        "  ZeroDivisionError: division by zero",
    ]


def test_an_attempt_must_state_its_verdict(course):
    replace_in(course, WRONG, "huber verdict=failed", "huber verdict=bad")
    with pytest.raises(UsageError, match="must read `# %% NAME verdict=STATUS`"):
        verify(course, course.assignment("fire-theft"))


@pytest.mark.parametrize(
    ("metric", "rising", "values", "suggested"),
    [
        ("accuracy", True, (0.94, 0.95, 0.96), 0.92),
        ("accuracy", True, (0.9,) * 19 + (0.5,), 0.5),
        ("mse", False, (0.0030, 0.0032, 0.0035), 0.004),
    ],
)
def test_a_suggested_bar_leaves_room_for_the_spread(metric, rising, values, suggested):
    assert Margin("", metric, rising, values, values, ()).suggested == pytest.approx(suggested)
