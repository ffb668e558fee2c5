"""Why a model fell short, from its outline and its answers on public data only."""

from contextlib import suppress

from grader.result import CheckResult, Finding
from grader.scoring import design, fit, scaling
from grader.scoring.sitting import Sitting, Unavailable


def diagnose(sitting: Sitting, short: list[CheckResult]) -> list[Finding]:
    """The causes behind the checks in `short`, the most useful first."""
    # Each of these explains everything else, so the first one found is the whole story.
    for probe in (
        design.softmax_on_one_unit,
        design.dead_output,
        design.untrained,
        scaling.input_scaling,
        fit.class_order,
        design.capped_output,
        fit.one_class,
    ):
        with suppress(Unavailable):
            if finding := probe(sitting):
                return [finding]
    findings = [design.softmax_twice(sitting), design.no_nonlinearity(sitting)]
    if not any(findings):
        findings = fit.quality_of_fit(sitting, short)
    return [finding for finding in findings if finding]
