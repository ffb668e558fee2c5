import numpy as np
import pytest

from grader.base.errors import Refusal
from grader.base.i18n import Message
from grader.diagnosis import assess
from tests.scoring.exams import Formula, codes, dense, line_exam, right_on, table_exam

LOSS = '[{metric="loss", bar=0.1, points=1}]'
SCALED = {"scale": "min-max", "target_scale": "standard"}
SOFTMAX_TWICE = [dense("softmax"), dense("softmax", "again", parameters=0)]


@pytest.mark.parametrize(
    ("model", "exam", "code", "words"),
    [
        (Formula(lambda x: x[:, [1, 0, 2]]), table_exam(), "class-order", "b, a, c"),
        (right_on(0.4, layers=[dense(zero_bias=True)]), table_exam(), "untrained", "never trained"),
        (Formula(lambda x: 0 * x[:, :3] + [0, 1, 0]), table_exam(), "one-class", "'b' for 100%"),
        (Formula(lambda x: x[:, :3].clip(0.01) * [1, 1, 0]), table_exam(), "weak-class", "'c'"),
        (Formula(lambda x: right_on(0.7).answer(x) ** 9 * 7), table_exam(), "overfit", "100% sure"),
        (right_on(0.8), table_exam(), "underfit", "points need 90.0%"),
        (right_on(0.7, layers=[dense(), dense()]), table_exam(), "no-nonlinearity", "all 2 layers"),
        (right_on(1, layers=SOFTMAX_TWICE), table_exam(LOSS), "output-activation", "`again`"),
        (
            Formula(lambda x: 0 * x + 1, (1,), [dense("softmax", zero_bias=True)]),
            line_exam(),
            "output-activation",
            "single unit",
        ),
        (
            Formula(lambda x: (3 * x + 1).clip(0, 1), (1,), [dense("sigmoid")]),
            line_exam(),
            "output-activation",
            "sigmoid cannot reach",
        ),
        (
            Formula(lambda x: 3 * x + 1, (1,)),
            line_exam(preprocessing={"scale": "min-max"}),
            "input-scaling",
            "expects unscaled values",
        ),
        (
            Formula(lambda x: 6 * x - 2, (1,)),
            line_exam(preprocessing=SCALED),
            "input-scaling",
            "scales the targets",
        ),
    ],
)
def test_the_cause_comes_first_with_its_evidence(model, exam, code, words):
    result = assess(model, exam)
    assert (result.status, codes(result)[0]) == ("failed", code)
    assert words in result.findings[0].message.render()
    assert [key for key in model.asked if "held_out" in key] == [model.asked[2]]


def test_a_model_that_misses_only_an_architecture_rule_is_not_probed():
    model = right_on(0.7, layers=[dense(), dense()])
    result = assess(model, table_exam("[{architecture={max_depth=1}, points=1}]"))
    assert (result.status, codes(result), len(model.asked)) == ("failed", [], 3)


def test_missing_only_the_top_tier_costs_no_further_questions():
    tiers = "[{metric='accuracy', points=9, tiers=[{bar=0.5, points=5}, {bar=0.9, points=9}]}]"
    result = assess(model := right_on(0.8), table_exam(tiers))
    assert (result.status, codes(result), len(model.asked)) == ("passed", ["underfit"], 3)


def test_a_diagnosis_makes_do_with_what_it_may_ask():
    model = right_on(0.8)
    assert codes(assess(model, table_exam(), may_predict=lambda _: False)) == ["underfit"]
    assert len(model.asked) == 3


def test_running_out_of_time_in_a_probe_leaves_the_grade():
    def answer(x):
        if len(model.asked) > 3:
            raise Refusal("review", "time", Message("Out of time."))
        return right_on(0.7).answer(x)

    model = right_on(0.7)
    model.answer = answer
    assert assess(model, table_exam()).status == "failed"
    assert len(model.asked) == 4


def test_outputs_that_overflow_on_another_convention_are_harmless():
    model = Formula(lambda x: np.where(x[:, :3] < 0, np.nan, right_on(0.8).answer(x)))
    assert codes(assess(model, table_exam())) == ["underfit"]


def test_the_luckiest_order_of_a_weak_models_classes_is_no_finding():
    def answer(x):
        """Of every 32 rows in a class, 8 are right and 13 are taken for the next class."""
        shift = np.digitize(np.arange(len(x)) // 4 % 32, [8, 21, 27])
        return 0.1 + 0.6 * np.eye(4)[(x[:, :4].argmax(1) + shift) % 4]

    assert "class-order" not in codes(assess(Formula(answer, (5,)), table_exam(classes="abcd")))
