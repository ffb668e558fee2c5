"""What `verify` found, and whether it is good enough."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import indent

from grader.handout.solution import WrongAttempt
from grader.result import Result
from grader.spec import Assignment
from grader.verify.margins import margins
from grader.verify.trial import Trial

_FAILURES_IN_20 = 1


@dataclass(frozen=True)
class Verification:
    assignment: Assignment
    trials: tuple[Trial, ...]
    crash: str | None = None
    """Why a notebook could not be run to its end."""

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
            and 20 * failures <= _FAILURES_IN_20 * len(self.trials)
            and all(as_stated(a, r) for a, results in self.wrong.items() for r in results)
        )

    def lines(self) -> list[str]:
        details = "\n".join([self.crash] if self.crash else self._details())
        headline = f"{self.assignment.id}: {'verified' if self.ok else 'NOT verified'}"
        return [headline, *indent(details, "  ").splitlines()]

    def _details(self) -> Iterator[str]:
        references = [trial.reference for trial in self.trials]
        worst = min(references, key=lambda result: (result.status == "passed", result.score or 0))
        yield (
            f"The solution passed {self.passes} of {len(references)}, with at least "
            f"{worst.score or 0:g} of {worst.max_score:g} points. Its notebook took "
            f"{self.trials[0].cpu_seconds:.0f} s of processor time."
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
        stated = attempt.verdict + (f" ({attempt.finding})" if attempt.finding else "")
        if surprises := [result for result in results if not as_stated(attempt, result)]:
            codes = ", ".join(finding.code for finding in surprises[0].findings) or "no findings"
            return (
                f"Attempt {attempt.name}: should be {stated}, but was {surprises[0].status} "
                f"({codes}) in {len(surprises)} of {len(results)}."
            )
        return f"Attempt {attempt.name}: {stated} as stated, in {len(results)} of {len(results)}."


def as_stated(attempt: WrongAttempt, result: Result) -> bool:
    codes = {None, *(finding.code for finding in result.findings)}
    return result.status == attempt.verdict and attempt.finding in codes
