"""What `verify` found: the verdicts, the solution's margin at each bar, and a better bar."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import indent

from grader.handout.solution import WrongAttempt
from grader.scoring.exam import Exam
from grader.scoring.result import Result
from grader.scoring.wording import figure, name_of
from grader.spec import Assignment
from grader.spec.checks import GapCheck, MetricCheck
from grader.tasks import METRICS
from grader.verify.exercises import ExerciseReport
from grader.verify.trial import SeedTrial

_DEVIATIONS = 3


@dataclass(frozen=True)
class Margin:
    name: str
    metric: str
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
        coarse = METRICS[self.metric].highest == 1 or self.unit == " × baseline" or not bar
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


def margins(trials: Sequence[SeedTrial]) -> Iterator[Margin]:
    """One for each bar on a metric or a gap, over the trials whose reference could be run."""
    if not (graded := [trial for trial in trials if trial.reference.checks]):
        return
    for index, check in enumerate(graded[0].exam.assignment.model_checks):
        name = name_of(check).render()
        values = tuple(trial.reference.checks[index].value or 0.0 for trial in graded)
        if isinstance(check, GapCheck):
            yield Margin(name, check.gap, False, values, values, (check.at_most,))
        elif isinstance(check, MetricCheck):
            stated = tuple(_stated(check, t.exam, v) for t, v in zip(graded, values, strict=True))
            unit = " × baseline" if check.relative == "ratio" else " from the baseline"
            rising = METRICS[check.metric].higher_is_better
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


_FAILURES_IN_20 = 1


@dataclass(frozen=True)
class Verification:
    assignment: Assignment
    trials: tuple[SeedTrial, ...]
    crash: str | None = None
    """Why a notebook could not be run to its end."""
    exercises: ExerciseReport | None = None

    @property
    def passes(self) -> int:
        return sum(trial.reference.status == "passed" for trial in self.trials)

    @property
    def wrong(self) -> dict[WrongAttempt, list[Result]]:
        results: dict[WrongAttempt, list[Result]] = {}
        for trial in self.trials:
            for attempt, result in trial.wrong.items():
                results.setdefault(attempt, []).append(result)
        return results

    @property
    def ok(self) -> bool:
        """The reference passed 19 times in 20, and each wrong attempt always got its verdict."""
        failures = len(self.trials) - self.passes
        return (
            self.crash is None
            and not (self.exercises and self.exercises.faults)
            and 20 * failures <= _FAILURES_IN_20 * len(self.trials)
            and all(as_stated(a, r) for a, results in self.wrong.items() for r in results)
        )

    def lines(self) -> list[str]:
        lines = [self.crash] if self.crash else list(self._details()) if self.trials else []
        if self.exercises:
            lines += [self.exercises.summary, *self.exercises.faults]
        details = "\n".join(lines)
        headline = f"{self.assignment.id}: {'verified' if self.ok else 'NOT verified'}"
        return [headline, *indent(details, "  ").splitlines()]

    def _details(self) -> Iterator[str]:
        references = [trial.reference for trial in self.trials]
        worst = min(references, key=lambda result: (result.status == "passed", result.score or 0))
        yield (
            f"The solution passed {self.passes} of {len(references)} runs, with at least "
            f"{worst.score or 0:g} of {worst.max_score:g} points for its model. "
            f"Its notebook took {self.trials[0].cpu_seconds:.0f} s of processor time."
        )
        for margin in margins(self.trials):
            yield from margin.lines()
        for check in worst.checks:
            if not check.met:
                yield f"Missed: {check.name.render()}, with {check.measured.render()}."
        if worst.status != "passed":
            yield from (f"Finding: {finding.message.render()}" for finding in worst.findings)
        for attempt, results in self.wrong.items():
            yield self._attempt_line(attempt, results)

    def _attempt_line(self, attempt: WrongAttempt, results: list[Result]) -> str:
        stated = f"`{attempt.verdict}`" + (f" ({attempt.finding})" if attempt.finding else "")
        if surprises := [result for result in results if not as_stated(attempt, result)]:
            codes = ", ".join(finding.code for finding in surprises[0].findings) or "no findings"
            return (
                f"The attempt `{attempt.name}` should get {stated}, but got "
                f"`{surprises[0].status}` ({codes}) in {len(surprises)} of {len(results)} runs."
            )
        runs = f"{len(results)} of {len(results)} runs"
        return f"The attempt `{attempt.name}` got {stated}, as it should, in {runs}."


def as_stated(attempt: WrongAttempt, result: Result) -> bool:
    codes = {None, *(finding.code for finding in result.findings)}
    return result.status == attempt.verdict and attempt.finding in codes
