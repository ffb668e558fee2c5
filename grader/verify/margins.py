"""How far the reference stays from each bar over several trials, and where a bar could sit."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from grader.scoring import Exam
from grader.scoring.wording import figure, name_of
from grader.spec.checks import HIGHER_IS_BETTER, SHARES, GapCheck, Metric, MetricCheck
from grader.verify.trial import Trial

_DEVIATIONS = 3


@dataclass(frozen=True)
class Margin:
    name: str
    metric: Metric
    rising: bool
    """Whether higher values are better."""
    values: tuple[float, ...]
    """As measured, one for each trial."""
    stated: tuple[float, ...]
    """The same in the spec's terms: a difference from the baseline, or a ratio to it."""
    bars: tuple[float, ...]
    """In the spec's terms, from the easiest."""
    unit: str = ""

    @property
    def worst(self) -> float:
        return min(self.stated) if self.rising else max(self.stated)

    @property
    def suggested(self) -> float:
        """Three deviations short of the mean, no harder than the worst run, to two digits."""
        sign = -1 if self.rising else 1
        spread = _DEVIATIONS * statistics.stdev(self.stated)
        bar = max(sign * statistics.fmean(self.stated) + spread, sign * self.worst)
        coarse = self.metric in {*SHARES, "r2"} or self.unit == " × baseline" or not bar
        step = 0.01 if coarse else 10 ** (math.floor(math.log10(abs(bar))) - 1)
        return sign * math.ceil(round(bar / step, 6)) * step

    def shown(self, value: float) -> str:
        return figure(self.metric, value).render()

    def lines(self) -> Iterator[str]:
        spread = self.shown(statistics.median(self.values))
        if len(self.values) > 1:
            spread += f" (from {self.shown(min(self.values))} to {self.shown(max(self.values))})"
        yield f"{self.name}: {spread}"
        for bar in self.bars:
            margin = self.worst - bar if self.rising else bar - self.worst
            yield f"  bar {bar:g}{self.unit}: margin {round(margin, 9) + 0:+.3g} in the worst run"
        if len(self.values) > 1:
            yield f"  suggested bar: {self.suggested + 0:g}{self.unit}"


def margins(trials: Sequence[Trial]) -> Iterator[Margin]:
    """One for each bar on a metric or a gap, over the trials whose reference could be run."""
    if not (graded := [trial for trial in trials if trial.reference.checks]):
        return
    for index, check in enumerate(graded[0].exam.assignment.checks):
        name = name_of(check).render()
        values = tuple(trial.reference.checks[index].value or 0.0 for trial in graded)
        if isinstance(check, GapCheck):
            yield Margin(name, check.gap, False, values, values, (check.at_most,))
        elif isinstance(check, MetricCheck):
            stated = tuple(_stated(check, t.exam, v) for t, v in zip(graded, values, strict=True))
            unit = " × baseline" if check.relative == "ratio" else " from the baseline"
            rising = check.metric in HIGHER_IS_BETTER
            yield Margin(
                name,
                check.metric,
                rising,
                values,
                stated,
                check.bars,
                unit if check.baseline else "",
            )


def _stated(check: MetricCheck, exam: Exam, value: float) -> float:
    if check.baseline is None:
        return value
    [baseline] = exam.bars(check.model_copy(update={"bar": 0.0, "relative": "difference"}))
    return value / (baseline or 1e-12) if check.relative == "ratio" else value - baseline
