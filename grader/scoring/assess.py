"""From a model to its `Result`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from grader.errors import Refusal
from grader.i18n import Message
from grader.model import Inputs, Model
from grader.result import Finding, Mistake, Performance, Result, Split
from grader.scoring.checks import GAP_SAMPLE, hangs_on_rounding, judge
from grader.scoring.diagnosis import diagnose
from grader.scoring.exam import Exam
from grader.scoring.forms import adaptations, require_fit
from grader.scoring.metrics import Answers
from grader.scoring.scaling import scale_note
from grader.scoring.sitting import SAMPLE, Sitting, Sparing, on_expected_scale
from grader.spec import Assignment
from grader.spec.checks import FunctionCheck, GapCheck, MetricCheck, PracticeCheck

_MISTAKES_SHOWN = 8


def assess(
    model: Model,
    exam: Exam,
    practice: str | None = None,
    *,
    referee: Model | None = None,
    may_probe: Callable[[Inputs], bool] = lambda _: True,
) -> Result:
    """Grade `model`, or raise `Refusal` where it cannot answer this exam at all.

    `referee` is the same model on Keras, asked only where rounding could change a mark.
    `may_probe` says which further questions a diagnosis may put; it never affects the mark.
    """
    assignment, summary = exam.assignment, model.summary
    require_fit(summary, assignment, exam.dataset.input_shape, exam.targets)
    as_specified = Sitting(model, exam)
    sitting = on_expected_scale(as_specified)
    answers = _answers(sitting)

    checks = assignment.checks
    if exam.dataset.held_out is None:
        checks = tuple(c for c in checks if not isinstance(c, FunctionCheck | PracticeCheck))
    if referee and summary.engine != "keras" and any(hangs_on_rounding(c, sitting) for c in checks):
        return assess(referee, exam, practice, may_probe=may_probe)
    judged = [judge(check, sitting, practice) for check in checks]

    findings = adaptations(summary, exam.dataset.input_shape, sitting.reading)
    short = [
        result
        for check, result in zip(checks, judged, strict=True)
        if isinstance(check, MetricCheck | GapCheck)
        and (not result.met or result.points < round(result.max_points, 2))
    ]
    if short:
        # Someone who only missed the top tier is advised from the answers already in hand.
        far = any(not c.met or c.points < c.max_points / 2 for c in short)
        sparing = Sparing(model, lambda inputs: far and may_probe(inputs))
        findings[:0] = diagnose(sitting.through(sparing), short)
    if sitting is not as_specified:
        findings.insert(0, scale_note(as_specified, sitting))

    result = Result(
        status="passed" if all(c.met for c in judged if c.required) else "failed",
        score=round(sum(c.points for c in judged), 2),
        max_score=round(sum(c.max_points for c in judged), 2),
        checks=tuple(judged),
        findings=tuple(findings),
        performance={split: _performance(a, assignment) for split, a in answers.items()},
        summary=summary,
        convention=sitting.convention,
    )
    return _illustrated(result, sitting)


def refused(refusal: Refusal, assignment: Assignment) -> Result:
    score = 0.0 if refusal.status == "invalid" else None
    finding = Finding(refusal.code, refusal.message)
    return Result(refusal.status, score, assignment.max_score, findings=(finding,))


def _answers(sitting: Sitting) -> dict[Split, Answers]:
    has_gap = any(isinstance(check, GapCheck) for check in sitting.exam.assignment.checks)
    counts: dict[Split, int | None] = {
        "train": GAP_SAMPLE if has_gap else SAMPLE,
        "validation": SAMPLE,
    }
    counts[sitting.exam.judged_on] = None
    answers = {split: sitting.answers(split, count) for split, count in counts.items()}
    if not all(a.finite for a in (*answers.values(), sitting.public)):
        message = Message(
            "Your model answers NaN or infinity for some examples, so training probably diverged. "
            "Scale the inputs as the notebook does, lower the learning rate, and train a new model."
        )
        raise Refusal("invalid", "nan-outputs", message)
    return answers


def _performance(answers: Answers, assignment: Assignment) -> Performance:
    interval = answers.interval("accuracy") if assignment.classes else None
    return Performance(len(answers), {m: answers.measure(m) for m in assignment.metrics}, interval)


def _illustrated(result: Result, sitting: Sitting) -> Result:
    """With what the report's figures need, all of it from public examples."""
    validation = sitting.answers("validation", SAMPLE)
    if not sitting.reading:
        unscaled = sitting.exam.dataset.unscaled_targets
        public: dict[Split, Answers] = {
            "train": sitting.answers("train", SAMPLE),
            "validation": validation,
        }
        fitted = {split: tuple(unscaled(a.given)[:, 0].tolist()) for split, a in public.items()}
        return replace(result, fitted=fitted)
    wrong = np.flatnonzero(validation.predicted != validation.truth)[:_MISTAKES_SHOWN]
    return replace(
        result,
        confusion=tuple(map(tuple, validation.confusion.tolist())),
        mistakes=tuple(
            Mistake(int(i), int(validation.truth[i]), int(validation.predicted[i])) for i in wrong
        ),
    )
