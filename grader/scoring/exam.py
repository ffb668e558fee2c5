"""What is the same for every student: the examples to ask, their answers, and the bars."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any, get_args

from numpy.typing import NDArray

from grader.dataset import Dataset, Examples
from grader.model import Inputs
from grader.result import Split
from grader.scoring.baselines import baseline_answers
from grader.scoring.functions import CheckFunction
from grader.scoring.metrics import Answers, Floats
from grader.spec import Assignment
from grader.spec.checks import SHARES, Baseline, MetricCheck
from grader.spec.data import Convention

PIXEL_SCALES: tuple[Convention, ...] = ("raw", "unit", "signed")


@dataclass(frozen=True, eq=False)
class Exam:
    assignment: Assignment
    dataset: Dataset
    functions: Mapping[str, CheckFunction] = field(default_factory=dict)
    """The instructor's own checks, by name."""

    @property
    def judged_on(self) -> Split:
        return "validation" if self.dataset.held_out is None else "held_out"

    @property
    def targets(self) -> int:
        """How many numbers a regression must give for each example."""
        return int(self.dataset.train.y[0].size)

    @property
    def conventions(self) -> list[Convention]:
        """The other ways in which a student may plausibly have prepared the inputs."""
        plausible: list[Convention] = ["raw", "standard", "min-max", "max", "twice"]
        if self.dataset.pictures:
            plausible = [*PIXEL_SCALES, "standard", "per-picture", "twice"]
            if self.dataset.input_shape[2:] == (3,):
                plausible.append("bgr")
        return [c for c in plausible if c != self.assignment.preprocessing.scale]

    @property
    def accepted(self) -> list[Convention]:
        """The other conventions that a model is graded on, if it expects one of them."""
        accept = self.assignment.preprocessing.accept
        if accept is None:
            accept = PIXEL_SCALES if self.dataset.pictures and self.assignment.classes else ()
        return [c for c in accept if c != self.assignment.preprocessing.scale]

    def examples(self, split: Split, count: int | None) -> Examples:
        whole: Examples = getattr(self.dataset, split)
        return Examples(whole.x[:count], whole.y[:count])

    def inputs(self, split: Split, count: int | None, convention: Convention | None) -> Inputs:
        x = self.examples(split, count).x
        key = f"{self._data_key}/{split}/{len(x)}/{convention or 'spec'}"
        return Inputs(key, lambda: self.dataset.inputs(x, convention))

    def answers(self, given: Floats, y: NDArray[Any]) -> Answers:
        assignment = self.assignment
        return Answers(given, self.dataset.targets(y), assignment.loss, assignment.huber_delta)

    def bars(self, check: MetricCheck) -> tuple[float, ...]:
        """The check's bars as plain values, from the easiest to the hardest."""
        if check.baseline is None:
            return check.bars
        base = self._baselines[check.baseline].measure(check.metric)
        bars = (base * bar if check.relative == "ratio" else base + bar for bar in check.bars)
        return tuple(min(bar, 1.0) if check.metric in {*SHARES, "r2"} else bar for bar in bars)

    @cached_property
    def _baselines(self) -> dict[Baseline, Answers]:
        used = {c.baseline for c in self.assignment.checks if isinstance(c, MetricCheck)}
        judged, classes = self.examples(self.judged_on, None), len(self.assignment.classes)
        return {
            kind: self.answers(baseline_answers(kind, self.dataset, classes, judged.x), judged.y)
            for kind in get_args(Baseline)
            if kind in used
        }

    @cached_property
    def _data_key(self) -> str:
        steps = self.dataset.preprocessing
        recipe = f"{self.dataset.digest} {steps.scale} {steps.grey} {steps.crop}"
        return sha256(recipe.encode()).hexdigest()[:24]
