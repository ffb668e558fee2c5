"""What is the same for every student: the examples to predict, their labels, and the bars."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any

from numpy.typing import NDArray

from grader.base.model import ArraySpec, Inputs
from grader.data.dataset import Dataset, Examples
from grader.scoring.baselines import baseline_outputs
from grader.scoring.functions import CheckFunction
from grader.scoring.pixel_baselines import baseline_statistics
from grader.scoring.result import Split
from grader.spec import Assignment
from grader.spec.checks import Baseline, MetricCheck
from grader.spec.data import Convention
from grader.tasks import METRICS
from grader.tasks.base import Floats, Predictions, Task
from grader.tasks.pixels import PixelTask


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
        """The number of values in one example's target."""
        return int(self.dataset.train.y[0].size)

    @cached_property
    def task(self) -> Task:
        return self.assignment.task_kind

    @cached_property
    def outputs(self) -> dict[str, "Exam"]:
        """An exam for each of several outputs, with its own targets and checks."""
        return {
            name: Exam(assignment, self.dataset.of_output(name), self.functions)
            for name, assignment in self.assignment.by_output.items()
        }

    @cached_property
    def conventions(self) -> list[Convention]:
        """The other ways in which a student may plausibly have prepared the inputs."""
        plausible = self.dataset.input_kind.conventions(self.dataset.input_shape)
        return [c for c in plausible if c != self.assignment.preprocessing.scale]

    @cached_property
    def accepted(self) -> list[Convention]:
        """The other conventions that a model is graded on, if it expects one of them."""
        accept = self.assignment.preprocessing.accept
        if accept is None:
            accept = () if self.task.scales_targets else self.dataset.input_kind.accepted
            accept = tuple(c for c in accept if c in self.conventions)
        return [c for c in accept if c != self.assignment.preprocessing.scale]

    def examples(self, split: Split, count: int | None) -> Examples:
        whole: Examples = getattr(self.dataset, split)
        return Examples(whole.x[:count], whole.y[:count])

    def inputs(
        self,
        split: Split,
        count: int | None,
        convention: Convention | None,
        specs: tuple[ArraySpec, ...] = (),
        start: int = 0,
    ) -> Inputs:
        """Prepare examples for a model whose inputs are `specs`, or else in the usual form."""
        x, dataset = self.examples(split, count).x[start:], self.dataset
        given = dataset.given_to(specs)
        convention = convention if dataset.input_kind.takes_conventions(given) else None
        key = f"{self._data_key}/{split}/{len(x)}/{convention or 'spec'}"
        key += f"/from {start}" if start else ""
        if given != dataset.given_to(()):
            key += f"/{sha256(repr(given).encode()).hexdigest()[:12]}"
        is_public = split in ("train", "validation")
        return Inputs(key, lambda: dataset.model_inputs(x, convention, specs), is_public=is_public)

    def predictions(self, given: Floats, y: NDArray[Any]) -> Predictions:
        return self.task.predictions(given, self.dataset.targets(y))

    def baseline(self, kind: Baseline, examples: Examples, lag: int = 1) -> Predictions:
        if isinstance(self.task, PixelTask):
            rows = baseline_statistics(
                kind, self.dataset, self.task, examples, self.assignment.bottleneck
            )
            return self.predictions(rows, examples.y)
        return self.predictions(
            baseline_outputs(kind, self.dataset, self.task, examples.x, lag), examples.y
        )

    def bars(self, check: MetricCheck) -> tuple[float, ...]:
        """The check's bars as plain values, from the easiest to the hardest."""
        if check.baseline is None:
            return check.bars
        if check.output in self.outputs:
            return self.outputs[check.output].bars(check)
        base = self._baselines[check.baseline, check.lag].measure(check.metric)
        bars = (base * bar if check.relative == "ratio" else base + bar for bar in check.bars)
        return tuple(min(bar, METRICS[check.metric].highest) for bar in bars)

    @cached_property
    def _baselines(self) -> dict[tuple[Baseline, int], Predictions]:
        used = {(c.baseline, c.lag) for c in self.assignment.checks if isinstance(c, MetricCheck)}
        judged = self.examples(self.judged_on, None)
        return {(kind, lag): self.baseline(kind, judged, lag) for kind, lag in used if kind}

    @cached_property
    def _data_key(self) -> str:
        steps = self.dataset.preprocessing
        recipe = f"{self.dataset.digest} {steps.scale} {steps.grey} {steps.crop}"
        recipe += f" {steps.scales}" if steps.scales else ""
        if steps.vocabulary or steps.length:
            recipe += f" {steps.vocabulary} {steps.length}"
        return sha256(recipe.encode()).hexdigest()[:24]
