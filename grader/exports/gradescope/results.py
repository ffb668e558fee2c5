"""Gradescope's `results.json`. What is visible at once depends on no held-out example."""

from collections.abc import Sequence
from typing import Any

from grader.base.i18n import Language, Message
from grader.intake.submission import Submission
from grader.lms.gradescope import NO_MARK
from grader.scoring.result import CheckResult, Result
from grader.spec import Assignment

Json = dict[str, Any]


def unfinished(assignment: Assignment) -> Json:
    """The results that stand if the grader fails or is stopped."""
    message = Message(
        "The grader could not finish with your file. This is not your fault: hand it in again, "
        "and tell your instructor if this message comes back."
    )
    return _frame(message.render(assignment.language), "error")


def model_results(
    assignment: Assignment, submission: Submission, public: Result, final: Result | None
) -> Json:
    """`public` is judged on the validation examples. `final` is None if that found no model."""
    language = assignment.language
    lines = [Message("File graded: {name}", {"name": submission.file_name})] * bool(submission.file)
    if submission.passed_over:
        others = ", ".join(submission.passed_over)
        lines.append(Message("Also handed in, but not graded: {names}", {"names": others}))
    lines += [finding.message for finding in public.findings]
    if final and assignment.takes_table:
        lines.append(Message("Your table can be read. Your score is shown after the due date."))
    elif final:
        lines.append(
            Message(
                "These checks use the public validation examples and carry no points. Your score "
                "comes from held-out examples, and is shown after the due date."
            )
        )
    verdict = final or public
    document = _frame("\n\n".join(line.render(language) for line in lines), verdict.status)
    document["tests"] = [_test(check, language, held_out=False) for check in public.checks]
    if final:
        # One hidden test makes Gradescope hide the total too, so there is always this one.
        summary = {
            "name": Message("Result on the held-out examples").render(language),
            "status": "passed" if final.status == "passed" else "failed",
            "output": "\n\n".join(finding.message.render(language) for finding in final.findings),
            "visibility": "after_due_date",
        }
        document["tests"] += [summary, *(_test(c, language, held_out=True) for c in final.checks)]
    document["extra_data"]["hashes"] = verdict.hashes
    return document | {"score": verdict.score or 0}


def exercise_results(items: Sequence[CheckResult], language: Language) -> Json:
    """Only public tests are visible at once."""
    document = _frame("", Result.of(items).status)
    for item in items:
        name = item.name.render(language)
        if item.pending:  # Why it waits is for the instructor alone.
            reason = item.exercise.waits if item.exercise else item.measured.render(language)
            document["tests"].append({"name": name, "output": reason, "visibility": "hidden"})
            continue
        public = list(item.exercise.lines(hidden=False)) if item.exercise else [item.measured]
        tests = item.exercise.tests if item.exercise else ()
        public_met = bool(tests) and all(test.passed for test in tests if not test.hidden)
        if not tests or not all(test.hidden for test in tests):
            title = Message("{check}, public tests", {"check": item.name}).render(language)
            document["tests"].append(_lines(title, public_met, public, language, "visible"))
        final = _lines(name, item.met, [item.measured, *item.details], language, "after_due_date")
        document["tests"].append(final | {"score": item.points, "max_score": item.max_points})
    return document | {"score": round(sum(item.points for item in items if not item.pending), 2)}


def one_of(
    names: Sequence[str], options: Sequence[Json], counting: int | None, assignment: Assignment
) -> Json:
    """Results for several files of one kind. `counting` is None if only a guess could choose.

    Which one counts depends on held-out examples, so all are shown alike until the due date.
    """
    if len(options) == 1:
        return options[0]
    language, listed = assignment.language, ", ".join(names)
    if assignment.attempts == "best":
        advice = Message(
            "You handed in {names}. The one that earns most counts.", {"names": listed}
        )
    else:
        advice = Message(
            "You handed in {names}. If their marks differ, you get none until your instructor "
            "decides which counts. Hand in again, with only the one that you mean.",
            {"names": listed},
        )
    if counting is None:
        document = _frame("", "held") | {"score": min(option["score"] for option in options)}
    else:
        document = options[counting] | {"tests": []}
    outputs = [advice.render(language), *(option["output"] for option in options)]
    document["output"] = "\n\n".join(filter(None, outputs))
    for place, (name, option) in enumerate(zip(names, options, strict=True)):
        for test in option["tests"]:
            test = test | {"name": f"{name}: {test['name']}"}
            if test["visibility"] == "visible" or place == counting:
                document["tests"].append(test)
            elif counting is None:  # The instructor needs each file's points to decide.
                document["tests"].append(test | {"visibility": "hidden"})
    return document


def together(parts: Sequence[Json]) -> Json:
    """The model's results and the notebook's, as one."""
    statuses = [part["extra_data"]["status"] for part in parts]
    status = next(
        (s for s in (*NO_MARK, "missing", "invalid", "failed") if s in statuses), "passed"
    )
    return parts[0] | {
        "output": "\n\n".join(filter(None, (part["output"] for part in parts))),
        "tests": [test for part in parts for test in part["tests"]],
        "score": round(sum(part["score"] for part in parts), 2),
        "extra_data": parts[0]["extra_data"] | {"status": status},
    }


def with_stand_in(document: Json, language: Language, earlier_score: float = 0) -> Json:
    """Gradescope requires a score even of work that has no mark yet.

    Such work keeps the points that are settled, or its earlier score if that is more. The hidden
    test keeps this from the student, because Gradescope shows no total while any test is hidden.
    """
    if document["extra_data"]["status"] not in NO_MARK:
        return document
    output = Message(
        "This submission has no mark yet. Its score only stands in for one, as Gradescope has no "
        "blank. Run `grader check` on Gradescope's export to settle it."
    )
    name = Message("Waiting for your instructor").render(language)
    test = _lines(name, False, [output], language, "hidden")
    score = max(document["score"], earlier_score)
    return document | {"score": score, "tests": [test, *document["tests"]]}


def _lines(
    name: str, met: bool, lines: Sequence[Message], language: Language, visibility: str
) -> Json:
    output = "\n".join(line.render(language) for line in lines)
    status = "passed" if met else "failed"
    return {"name": name, "status": status, "output": output, "visibility": visibility}


def _frame(output: str, status: str) -> Json:
    return {
        "score": 0,
        "tests": [],
        "output": output,
        "output_format": "text",  # The default would read a file's name as HTML.
        "test_output_format": "text",
        "test_name_format": "text",
        "visibility": "visible",
        "stdout_visibility": "hidden",
        "extra_data": {"status": status},  # For instructors only.
    }


def _test(check: CheckResult, language: Language, held_out: bool) -> Json:
    output = Message(
        "{measured} (goal: {requirement})",
        {"measured": check.measured, "requirement": check.requirement},
    )
    name = check.name if held_out else Message("{check}, on public data", {"check": check.name})
    test = {
        "name": name.render(language),
        "status": "passed" if check.met else "failed",
        "output": output.render(language),
        "visibility": "after_due_date" if held_out else "visible",
    }
    return test | ({"score": check.points, "max_score": check.max_points} if held_out else {})
