"""The items that do not come from a model, and adding up the items of a whole submission."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from grader.base.i18n import Message
from grader.scoring.result import CheckResult, Finding, Result
from grader.scoring.wording import name_of, requirement_of
from grader.spec import Assignment
from grader.spec.checks import Check, Item, ManualCheck


def item_result(
    check: Check,
    points: float,
    measured: Message,
    *,
    details: Sequence[Message] = (),
    comment: str = "",
) -> CheckResult:
    """The check is met if it earns all its points."""
    named: dict[str, Any] = {}
    if isinstance(check, Item):
        kind = "manual" if isinstance(check, ManualCheck) else "exercise"
        named = {"item": check.item, "kind": kind}
    return CheckResult(
        name=name_of(check),
        requirement=requirement_of(check),
        measured=measured,
        met=round(points, 2) >= round(check.points, 2),
        required=check.required,
        points=round(points, 2),
        max_points=check.points,
        comment=comment,
        details=tuple(details),
        **named,
    )


def waiting(check: Check, reason: Message) -> CheckResult:
    """An item that has no points yet. Unless it is worth none, it keeps the score blank."""
    return replace(item_result(check, 0, reason), met=False, pending=True)


def lost(check: Check, reason: Message) -> CheckResult:
    """An item whose part of the submission is missing or unusable."""
    return replace(item_result(check, 0, reason), met=False)


def combined(
    assignment: Assignment,
    model: Result | None,
    items: Mapping[str, CheckResult],
    findings: Sequence[Finding] = (),
) -> Result:
    """Put the model's result and the other items, given by name, in the order of the spec."""
    base = model or Result.of([])
    judged = list(base.checks)
    if len(judged) != len(assignment.model_checks):  # It was not run, or not under this spec.
        if base.status in ("invalid", "missing"):
            judged = [lost(c, Message("no usable model")) for c in assignment.model_checks]
        elif not judged:
            judged = [waiting(c, Message("not graded yet")) for c in assignment.model_checks]
    remaining = iter(judged)
    ordered = [
        items[c.item] if isinstance(c, Item) else next(remaining, None) for c in assignment.checks
    ]
    total = Result.of([*filter(None, ordered), *remaining])
    status = total.status
    nothing_required = not any(item.required for item in total.checks)
    if nothing_required and total.score == 0 < total.max_score:
        status = "failed"
    if base.score is None or (base.status == "invalid" and status != "pending"):
        status = base.status
    return replace(
        base,
        status=status,
        score=None if base.score is None else total.score,
        max_score=assignment.max_score,
        checks=total.checks,
        findings=(*base.findings, *findings),
    )
