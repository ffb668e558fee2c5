"""A first bar for data that nobody has trained on yet."""

from dataclasses import dataclass

from grader.dataset import Dataset, Examples
from grader.scoring.baselines import baseline_answers
from grader.scoring.exam import Exam
from grader.spec import Assignment
from grader.spec.checks import Baseline


@dataclass(frozen=True)
class Bar:
    baseline: Baseline = "linear"
    slack: float = 0.1
    """How far below the baseline a model may stay."""
    beats_guessing: bool = True
    """Whether a model that gives every example one answer fails it."""


def first_bar(assignment: Assignment, dataset: Dataset) -> Bar:
    """A little below the better baseline: by a part of its lead over guessing, or by the noise.

    The numbers that end up in the handout come from public examples only.
    """
    exam = Exam(assignment, dataset)

    def score(kind: Baseline, examples: Examples) -> float:
        given = baseline_answers(kind, dataset, len(assignment.classes), examples.x[:2000])
        return exam.answers(given, examples.y[:2000]).measure(assignment.metrics[0])

    kinds: tuple[Baseline, ...] = ("linear", "neighbours")
    scores = {kind: score(kind, dataset.validation) for kind in kinds}
    best = max(kinds, key=scores.__getitem__)
    lead = scores[best] - score("constant", dataset.validation)
    held_out = exam.examples("held_out", None)
    noise = (0.6 if assignment.classes else 1) / len(held_out) ** 0.5
    slack = round(min(max(lead * (0.25 if dataset.pictures else 0.1), noise, 0.02), 0.5), 2)
    guessing = max(score("constant", held_out), 0) + 0.02
    return Bar(best, slack, score(best, held_out) - slack > guessing)
