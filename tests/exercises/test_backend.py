"""`backend = "torch"`. PyTorch is not a dependency, so each test needs it present or absent."""

from importlib.util import find_spec

import pytest

from grader.base.errors import UsageError
from grader.engines import NEEDS_TORCH
from grader.grading.exercises import ExerciseGrader
from grader.verify.run import verify
from tests.exercises.drill import ANSWERS, answered, solved_cells
from tests.handout.courses import replace_in

ON_TORCH = {
    "double": "import torch\ndouble = lambda n: torch.tensor(float(n), requires_grad=True) * 2\n",
    "total": "loader = torch.utils.data.DataLoader(table, 16, num_workers=2)\n"
    "total = sum(len(batch) for batch in loader)",
    "network": ANSWERS["network"] + "\nassert isinstance(model(x), torch.Tensor)\n"
    "assert model.predict(x).shape == (90, 3)\nassert len(model.evaluate(x, y)) == 2",
}


@pytest.fixture
def iris(course):
    replace_in(course, "assignments/iris/assignment.toml", "task =", 'backend = "torch"\ntask =')
    return course.assignment("iris")


def test_the_handout_chooses_the_back_end_before_keras_is_imported(course, iris):
    first = next(cell.source for cell in solved_cells(course)[0] if cell.kind == "code")
    assert first.index('os.environ["KERAS_BACKEND"] = "torch"') < first.index("import keras")


@pytest.mark.skipif(bool(find_spec("torch")), reason="PyTorch is installed.")
def test_without_pytorch_the_exercises_wait(course, iris, pool):
    lesson, cells = solved_cells(course)
    items = ExerciseGrader(course, iris, pool).items(cells, lesson)
    assert [(item.pending, item.exercise.waits) for item in items] == [(True, NEEDS_TORCH)] * 3
    with pytest.raises(UsageError, match="install PyTorch"):
        verify(course, iris)


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed.")
def test_tensors_loaders_and_a_skipped_fit_work_on_pytorch(course, iris, pool):
    lesson, cells = solved_cells(course)
    grader = ExerciseGrader(course, iris, pool)
    right = grader.items(answered(cells, **ON_TORCH), lesson)
    assert [(item.points, item.exercise.problems) for item in right] == [(3, ())] * 3
    wrong = ON_TORCH | {"double": ON_TORCH["double"].replace("* 2", "* 3")}
    assert [item.points for item in grader.items(answered(cells, **wrong), lesson)] == [0, 3, 3]


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed.")
def test_a_pytorch_training_loop_that_overruns_waits(course, iris, pool):
    lesson, cells = solved_cells(course)
    slow = "import torch\nfor n in range(10**12): n or torch.optim.SGD([torch.zeros(1)]).step()"
    items = ExerciseGrader(course, iris, pool).items(answered(cells, network=slow), lesson)
    assert [item.pending for item in items] == [False, False, True]
