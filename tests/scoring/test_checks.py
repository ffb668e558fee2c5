import numpy as np
import pytest

from grader.base.errors import Refusal, WorkerError
from grader.base.model import LayerSummary
from grader.diagnosis import assess
from grader.scoring.practice import read_predictions
from grader.scoring.wording import rubric
from tests.scoring.exams import Formula, codes, dense, line_exam, right_on, table_exam

TIERS = '[{metric="accuracy", points=10, tiers=[{bar=0.5, points=4}, {bar=0.9, points=10}]}]'
SLOPE = '[{metric="accuracy", points=10, slope=[0.5, 0.9]}]'
OPTIONAL = (
    '[{metric="accuracy", bar=0.5, points=7}, {metric="loss", bar=0.1, points=3, required=false}]'
)


@pytest.mark.parametrize(
    ("checks", "accuracy", "status", "score"),
    [
        ('[{metric="accuracy", bar=0.9, points=10}]', 0.9, "passed", 10),
        ('[{metric="accuracy", bar=0.9, points=10}]', 0.895, "failed", 0),
        (TIERS, 0.495, "failed", 0),
        (TIERS, 0.7, "passed", 4),
        (TIERS, 0.9, "passed", 10),
        (SLOPE, 0.4, "failed", 0),
        (SLOPE, 0.8, "passed", 7.5),
        (SLOPE, 1.0, "passed", 10),
        (OPTIONAL, 0.8, "passed", 7),
        ('[{metric="loss", points=10, slope=[0.3, 0.2]}]', 1.0, "passed", 7.69),
        ('[{metric="accuracy", baseline="linear", bar=-0.3, points=5}]', 0.7, "passed", 5),
        ('[{metric="accuracy", baseline="linear", bar=-0.3, points=5}]', 0.695, "failed", 0),
        ('[{metric="accuracy", baseline="linear", bar=0.1, points=5}]', 1.0, "passed", 5),
    ],
)
def test_points(checks, accuracy, status, score):
    result = assess(right_on(accuracy), table_exam(checks))
    assert (result.status, result.score) == (status, score)
    assert result.performance["held_out"].metrics["accuracy"] == accuracy


def test_a_bar_on_the_training_examples_stops_a_lucky_model():
    on_training = '{metric="accuracy", split="train", bar=0.9, points=1}'
    checks = f'[{{metric="accuracy", bar=0.9, points=9}}, {on_training}]'
    exam = table_exam(checks, held_out=3)
    result = assess(right_on(0.7), exam)
    assert [(check.value, check.met) for check in result.checks] == [(1, True), (0.7, False)]
    assert (result.status, result.score) == ("failed", 9)
    assert result.checks[1].name.render() == "Accuracy on the training examples"


def test_a_ratio_to_the_least_squares_line():
    exam = line_exam('[{metric="mse", baseline="linear", relative="ratio", bar=1.1, points=1}]')
    assert assess(Formula(lambda x: 3 * x + 1, (1,)), exam).status == "passed"
    assert assess(Formula(lambda x: 3 * x + 1.1, (1,)), exam).status == "failed"
    requirement = rubric(exam.assignment)[0].requirement.render()
    assert requirement == "at most 1.1 × a linear model's result"


def test_a_near_miss_is_not_rounded_onto_the_bar():
    exam = table_exam(held_out=10_000)
    (check,) = assess(right_on(0.8999), exam).checks
    assert (check.measured.render(), check.requirement.render()) == ("89.99%", "at least 90.0%")
    assert check.within_noise


def memoriser(exam):
    """Right on the training rows, and on half of any others."""
    seen = {row.tobytes() for row in exam.dataset.inputs(exam.dataset.train.x)}
    good, poor = right_on(1), right_on(0.5)

    def answer(x):
        known = all(row.tobytes() in seen for row in x)
        return (good if known else poor).answer(x)

    return Formula(answer)


def test_the_gap_to_training():
    exam = table_exam('[{gap="accuracy", at_most=0.1, points=1}]')
    assert assess(right_on(0.8), exam).status == "passed"
    result = assess(memoriser(exam), exam)
    assert (result.status, result.checks[0].value, codes(result)) == ("failed", 0.5, ["overfit"])


@pytest.mark.parametrize(
    ("rule", "met", "measured"),
    [
        ("max_parameters=32", True, "32 parameters"),
        ("max_parameters=31", False, "32 parameters"),
        ("min_depth=3", False, "depth 2"),
        ("min_depth=2, max_depth=2", True, "depth 2"),
        ('required_layers=["Dense", "Conv2D"]', False, "no Conv2D"),
        ('forbidden_layers=["BatchNormalization"]', False, "uses BatchNormalization"),
        ('output_activation="softmax"', True, "softmax output"),
        ('output_activation="linear"', False, "softmax output"),
    ],
)
def test_architecture(rule, met, measured):
    layers = [
        dense("relu"),
        LayerSummary("norm", "BatchNormalization", (3,), 8),
        dense("softmax"),
        LayerSummary("flat", "Flatten", (3,), 0),
    ]
    exam = table_exam(f"[{{architecture={{{rule}}}, points=1}}]")
    (check,) = assess(right_on(1, layers=layers), exam).checks
    assert (check.met, check.measured.render()) == (met, measured)


def test_an_instructors_function_can_ask_the_model():
    def steady(candidate):
        again = candidate.predict(candidate.dataset.held_out.x)
        return 0.5 * np.array_equal(again, candidate.predictions), "half"

    exam = table_exam('[{function="steady", points=4}]', functions={"steady": steady})
    result = assess(right_on(1), exam)
    assert (result.score, result.checks[0].measured.render()) == (2, "half")


@pytest.mark.parametrize("function", [lambda _: 1 / 0, lambda _: None, lambda _: float("nan")])
def test_a_faulty_function_is_not_the_students_zero(function):
    with pytest.raises(WorkerError, match="`f` in checks"):
        assess(right_on(1), table_exam('[{function="f", points=4}]', functions={"f": function}))


@pytest.mark.parametrize(
    "text",
    [
        "[0 1 2\n 0 1 2]",
        "array([0, 1, 2, 0, 1, 2], shape=(6,), dtype=int64)",
        "prediction\r\n0\r\n1\r\n2\r\n0\r\n1\r\n2\r\n\r\n",
        "\n".join(f"{value:.18e}" for value in [0, 1, 2] * 2),
        str([np.int64(value) for value in [0, 1, 2] * 2]),
        "id,class\n" + "\n".join(f"{row},{row % 3}" for row in range(6)),
        "Empty\nfull\nHalf full\n" * 2,
        str(np.eye(3)[[0, 1, 2] * 2] * 0.9 + 1e-5),
    ],
)
def test_practice_predictions_as_students_print_them(text):
    assert read_predictions(text, ("Empty", "Full", "Half full"), 6).tolist() == [0, 1, 2] * 2


def test_practice_predictions_from_one_sigmoid():
    assert read_predictions("gato căo", ("cão", "gato"), 2).tolist() == [1, 0]  # Misread as cp1250.
    assert read_predictions("[[0.02]\n [0.97]]", ("cat", "dog"), 2).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "score", "words"),
    [("0 1 2 0 1 1", 2, "83.3%"), ("[0 1 ... 1 2]", 0, "4 values, not 6"), (None, 0, "no predic")],
)
def test_the_practice_check(text, score, words):
    texts = {} if text is None else {"predictions": text}
    result = assess(right_on(1), table_exam("[{practice_accuracy=0.8, points=2}]"), texts)
    assert (result.status, result.score) == ("passed", score)
    assert words in result.checks[0].measured.render()


def test_the_self_check_judges_on_validation_and_skips_what_it_cannot_know():
    checks = '[{metric="accuracy", bar=0.9, points=6}, {function="f", points=4}]'
    result = assess(right_on(0.95), table_exam(checks, held_out=None))
    assert (result.score, result.max_score) == (6, 6)
    assert result.performance["validation"].examples == 600


def test_keras_decides_only_where_rounding_could():
    def near_tie(lean):
        def answer(x):
            tied = 0.5 * (x[:, :3] + np.roll(x[:, :3], 1, 1)) + lean * x[:, :3]
            return np.where(np.abs(x[:, 3:] - 0.895) < 1e-4, tied, right_on(0.895).answer(x))

        return answer

    keras = Formula(near_tie(2e-7), engine="keras")
    assert assess(Formula(near_tie(-2e-7)), table_exam()).status == "failed"
    assert assess(Formula(near_tie(-2e-7)), table_exam(), on_keras=keras).status == "passed"
    keras.asked.clear()
    assert assess(right_on(0.9), table_exam(), on_keras=keras).status == "passed"
    assert not keras.asked


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_one_output_that_is_not_finite_never_passes(poison):
    def answer(x):
        return np.where((len(x) == 200) & (x[:, 3:] == 0), poison, right_on(1).answer(x))

    with pytest.raises(Refusal, match="NaN or infinity"):
        assess(Formula(answer), table_exam())
