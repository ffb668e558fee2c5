"""Judging each kind of check."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.i18n import Message
from grader.base.model import Inputs
from grader.scoring import architecture, functions
from grader.scoring.exam import Exam
from grader.scoring.items import waiting
from grader.scoring.practice import read_predictions
from grader.scoring.result import CheckResult
from grader.scoring.run import ModelRun
from grader.scoring.wording import figure, listed, name_of, requirement_of, verbatim
from grader.spec.checks import (
    ArchitectureCheck,
    Check,
    FunctionCheck,
    GapCheck,
    MetricCheck,
    PracticeCheck,
)
from grader.tasks import METRICS
from grader.tasks.base import Floats, Predictions

GAP_SAMPLE = 1000
"""A gap check uses this many training examples, as the report's sample is too noisy for marks."""


def judge(check: Check, run: ModelRun, texts: Mapping[str, str]) -> CheckResult:
    """`texts` holds the submission's parts other than the model, by name."""
    match check:
        case MetricCheck():
            return judge_metric(check, run.exam, _measured(check, run))
        case GapCheck():
            gap = max(0.0, _gap(check, run))
            met = gap <= check.at_most + 1e-9
            measured = figure(check.gap, gap, check.at_most)
            return _result(check, measured, met, value=gap, bar=check.at_most)
        case ArchitectureCheck():
            found = architecture.examine(check.architecture, run.model.summary)
            broken = [what for holds, what in found if holds is False]
            if not broken and any(holds is None for holds, _ in found):
                if run.model.summary.own_code:
                    return waiting(check, Message("a person will judge this from your code"))
                return waiting(check, Message("not marked yet"))
            return _result(check, listed(broken or [what for _, what in found]), not broken)
        case FunctionCheck():
            return _function(check, run)
        case PracticeCheck():
            return _practice(check, run, texts.get(check.part))
    raise TypeError(f"{check!r} does not judge a model.")


def reaches(metric: str, value: float, bar: float) -> bool:
    """A value on the bar reaches it, even where the bar is a sum such as 0.9 + 0.05."""
    slack = 1e-9 * abs(bar)
    return value >= bar - slack if METRICS[metric].higher_is_better else value <= bar + slack


def misses_a_bar(check: Check, run: ModelRun) -> bool:
    if not isinstance(check, MetricCheck):
        return False
    value = _measured(check, run).measure(check.metric)
    return not reaches(check.metric, value, run.exam.bars(check)[-1])


def hangs_on_rounding(check: Check, run: ModelRun) -> bool:
    """Whether another engine's rounding could put the value on the other side of a bar."""
    judged = _judged(run)
    if isinstance(check, MetricCheck):
        judged = _measured(check, run)
        value, bars = judged.measure(check.metric), run.exam.bars(check)
        play = judged.rounding(check.metric)
    elif isinstance(check, GapCheck):
        value, bars = _gap(check, run), (check.at_most,)
        play = judged.rounding(check.gap) + run.predictions("train", GAP_SAMPLE).rounding(check.gap)
    else:
        return False
    return play > 0 and any(abs(value - bar) <= play * (1 + 1e-9) for bar in bars)


def _judged(run: ModelRun) -> Predictions:
    return run.predictions(run.exam.judged_on)


def _measured(check: MetricCheck, run: ModelRun) -> Predictions:
    return run.predictions("train", GAP_SAMPLE) if check.split == "train" else _judged(run)


def judge_metric(check: MetricCheck, exam: Exam, measured: Predictions) -> CheckResult:
    value, bars = measured.measure(check.metric), exam.bars(check)
    reached = sum(reaches(check.metric, value, bar) for bar in bars)
    points = check.points if reached == len(bars) else 0.0
    if 0 < reached < len(bars):
        if check.slope:
            points = check.points * max(0.0, (value - bars[0]) / (bars[1] - bars[0]))
        else:
            points = check.tiers[reached - 1].points
    bar = bars[min(reached, len(bars) - 1)]
    interval = None if check.split == "train" else measured.interval(check.metric)
    low, high = interval or (value, value)
    gain = None
    if reached < (1 if check.slope else len(bars)) and low < bar < high:
        at_bar = check.tiers[reached].points if check.tiers else check.points
        gain = 0.0 if check.slope else round(at_bar - points, 2)
    return CheckResult(
        name=name_of(check),
        requirement=requirement_of(check, bars, value),
        measured=figure(check.metric, value, bar),
        met=reached > 0,
        required=check.required,
        points=round(points, 2),
        max_points=check.points,
        metric=check.metric,
        value=value,
        bar=bar,
        within_noise=any(low < step < high for step in (bars[:1] if check.slope else bars)),
        points_within_noise=gain,
    )


def _gap(check: GapCheck, run: ModelRun) -> float:
    trained = run.predictions("train", GAP_SAMPLE).measure(check.gap)
    drop = trained - _judged(run).measure(check.gap)
    return drop if METRICS[check.gap].higher_is_better else -drop


def _function(check: FunctionCheck, run: ModelRun) -> CheckResult:
    dataset = run.exam.dataset

    def predict(x: NDArray[Any]) -> Floats:
        inputs = Inputs.of(
            dataset.model_inputs(np.asarray(x), run.convention, run.model.summary.inputs)
        )
        return run.interpret(run.outputs(inputs)).copy()

    judged = _judged(run)
    context = functions.CheckContext(
        run.model.summary, dataset, judged.given.copy(), judged.truth.copy(), predict
    )
    function = run.exam.functions[check.function]
    share, remark = functions.call(check.function, function, context)
    return _result(check, verbatim(remark) if remark else figure("accuracy", share), share)


def _practice(check: PracticeCheck, run: ModelRun, text: str | None) -> CheckResult:
    examples, classes = run.exam.dataset.practice, run.exam.assignment.classes
    if examples is None or examples.y.min() < 0:
        return _result(check, Message("not scored: these examples have no labels"), False)
    if text is None:
        return _result(check, Message("no predictions.txt was handed in"), False)
    predicted = read_predictions(text, classes, len(examples))
    if len(predicted) != len(examples):
        message = Message(
            "predictions.txt holds {found:,} values, not {wanted:,}; write it with "
            '`np.savetxt("predictions.txt", predictions, fmt="%d")`',
            {"found": len(predicted), "wanted": len(examples)},
        )
        return _result(check, message, False)
    value, bar = float(np.mean(predicted == examples.y)), check.practice_accuracy
    met = reaches("accuracy", value, bar)
    return _result(check, figure("accuracy", value, bar), met, value=value, bar=bar)


def _result(
    check: Check,
    measured: Message,
    share: float,
    value: float | None = None,
    bar: float | None = None,
) -> CheckResult:
    return CheckResult(
        name=name_of(check),
        requirement=requirement_of(check),
        measured=measured,
        met=share > 0,
        required=check.required,
        points=round(float(check.points * share), 2),
        max_points=check.points,
        value=value,
        bar=bar,
    )
