"""Scoring a model: its predictions are judged by each check, and the items are added up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from grader.base.errors import Refusal
from grader.base.i18n import Message
from grader.base.model import Model
from grader.scoring.answer_table import advice_on_answers
from grader.scoring.checks import GAP_SAMPLE, hangs_on_rounding, judge, judge_metric, misses_a_bar
from grader.scoring.conventions import closer_search, prepare_closer_search, run_to_grade
from grader.scoring.exam import Exam
from grader.scoring.result import Finding, Performance, Result, Split
from grader.scoring.run import SAMPLE, ModelRun, fitted
from grader.spec import Assignment
from grader.spec.checks import Check, FunctionCheck, GapCheck, MetricCheck, PracticeCheck
from grader.spec.data import Convention
from grader.tasks.base import Predictions


@dataclass(frozen=True)
class Scored:
    """A result without advice, together with the predictions that a diagnosis starts from."""

    result: Result
    run: ModelRun
    as_specified: ModelRun
    """This is `run` itself, unless the model was graded on another convention than the spec's."""


def score(
    model: Model,
    exam: Exam,
    texts: Mapping[str, str],
    on_keras: Model | None = None,
    convention: Convention | None = None,
) -> Scored:
    """Judge every check, or raise `Refusal` if the model cannot take this exam at all.

    `texts` holds the submission's other parts, by name. `on_keras` is the same model on the Keras
    engine, which is used only where the fast engine's rounding could change a mark. `convention`
    is given where another of the model's outputs has shown which one it expects.
    """
    summary, checks = model.summary, checks_to_judge(exam)
    as_specified = ModelRun(fitted(model, exam), exam)
    run = (
        ModelRun(as_specified.model, exam, convention) if convention else run_to_grade(as_specified)
    )
    predictions = _predict_splits(run)
    if run is as_specified and any(misses_a_bar(check, run) for check in checks):
        run = closer_search(as_specified)
        predictions = _predict_splits(run)
    elif run is as_specified:
        prepare_closer_search(run)
    if on_keras and summary.engine != "keras" and any(hangs_on_rounding(c, run) for c in checks):
        return score(on_keras, exam, texts, None, convention)
    public = run.predictions("train", SAMPLE), run.predictions("validation", SAMPLE)
    result = replace(
        Result.of([judge(check, run, texts) for check in checks]),
        findings=tuple(_adaptations(run)),
        performance={split: performance_of(each) for split, each in predictions.items()},
        summary=summary,
        convention=run.convention,
        **exam.task.figure_data(*public, exam.dataset.unscaled_targets),
    )
    if run.pixels:
        result = replace(result, shown=run.pixels.shown(run.form))
    return Scored(result, run, as_specified)


def score_table(table: Model, exam: Exam) -> Result:
    """Judge a table of predictions. Its advice comes from the answers and the public labels."""
    (answers,) = table.predict(exam.inputs("held_out", None, None)).values()
    given = answers.astype(np.float64)
    judged = exam.predictions(exam.dataset.targets(given), exam.examples("held_out", None).y)
    checks = [check for check in exam.assignment.checks if isinstance(check, MetricCheck)]
    result = Result.of([judge_metric(check, exam, judged) for check in checks])
    findings = advice_on_answers(given, exam) if result.score != result.max_score else ()
    return replace(result, findings=findings, performance={"held_out": performance_of(judged)})


def checks_to_judge(exam: Exam) -> list[Check]:
    """The self-check leaves out the checks that need the instructor's code or labels."""
    private = FunctionCheck | PracticeCheck if exam.dataset.held_out is None else ()
    return [check for check in exam.assignment.model_checks if not isinstance(check, private)]


def refused(refusal: Refusal, assignment: Assignment) -> Result:
    score = 0.0 if refusal.status == "invalid" else None
    finding = Finding(refusal.code, refusal.message)
    return Result(refusal.status, score, assignment.max_score, findings=(finding,))


def _predict_splits(run: ModelRun) -> dict[Split, Predictions]:
    has_gap = any(isinstance(check, GapCheck) for check in run.exam.assignment.checks)
    counts: dict[Split, int | None] = {
        "train": GAP_SAMPLE if has_gap else SAMPLE,
        "validation": SAMPLE,
    }
    counts[run.exam.judged_on] = None
    predictions = {split: run.predictions(split, count) for split, count in counts.items()}
    if not all(a.finite for a in (*predictions.values(), run.public)):
        message = Message(
            "Your model answers NaN or infinity for some examples, so training probably diverged. "
            "Scale the inputs as the notebook does, lower the learning rate, and train a new model."
        )
        raise Refusal("invalid", "nan-outputs", run.exam.dataset.input_kind.nan_advice or message)
    return predictions


def performance_of(predictions: Predictions) -> Performance:
    reported = predictions.task.reported
    interval = predictions.interval("accuracy") if "accuracy" in reported else None
    return Performance(len(predictions), {m: predictions.measure(m) for m in reported}, interval)


def _adaptations(run: ModelRun) -> list[Finding]:
    """Note each harmless difference of form that the model was spared."""
    summary, notes = run.model.summary, {}
    wanted = run.exam.dataset.given_to(summary.inputs)[0].shape
    if wanted and summary.input_shape != wanted:
        notes["reshaped"] = Message(
            "The examples were reshaped from {wanted} to your model's {found}.",
            {"found": str(summary.input_shape), "wanted": str(wanted)},
        )
    notes |= run.exam.task.form_notes(run.form, summary.output_shape)
    return [Finding(code, message, "note") for code, message in notes.items()]
