"""`grader export`: the class's grades, or an autograder, as files that an LMS takes."""

from collections.abc import Sequence
from pathlib import Path

from grader import lms
from grader.base.errors import UsageError
from grader.course import Course
from grader.exports.mail import Mailing, export_email
from grader.grading.publish import student_pages
from grader.grading.regrade import current_class
from grader.grading.standings import question_lines
from grader.spec.checks import ManualCheck


def export(
    course: Course,
    assignment: str,
    system: str,
    *,
    sheet: Path | None = None,
    column: str | None = None,
    out: Path | None = None,
    out_of: float | None = None,
    send: bool = False,
    smtp: str = "",
    sender: str = "",
    resend: Sequence[str] = (),
    trust_code: bool = False,
) -> lms.Export:
    """Write the files that `system` imports, into `out`. `sheet` is the one that it gave you.

    For `email`, the messages are also sent if `send` is true, through `smtp` and from `sender`.
    For `gradescope`, `trust_code` lets notebooks run even if its container cannot confine them.
    """
    mailing = Mailing(send, smtp, sender, tuple(resend))
    if system != "email" and mailing != Mailing():
        raise UsageError("`--send`, `--smtp`, `--from` and `--resend` go with `--to email`.")
    if trust_code and system != "gradescope":
        raise UsageError("`--trust-code` goes with `--to gradescope`.")
    spec, folder = course.assignment(assignment), course.root / "reports" / assignment
    if system == "gradescope":
        from grader.exports.gradescope import build_bundle, timeout_minutes

        private = "held-out examples" if spec.has_model else "hidden tests"
        notes = [
            f"It holds the {private}: keep it from students.",
            f"Set Gradescope's autograder timeout to {timeout_minutes(spec)} minutes or more.",
            "Gradescope has no blank score. Before you publish its grades, run `grader check` on "
            "its export of the submissions, which lists those that have no mark yet.",
        ]
        if spec.deadline:
            notes.append("The spec's `[deadline]` does not apply there: set Gradescope's own.")
        if manual := [f"`{c.item}`" for c in spec.items if isinstance(c, ManualCheck)]:
            notes.append(f"Mark these with Gradescope's manual grading: {', '.join(manual)}.")
        if len(manual) < len(spec.items):
            notes.append(
                "Hand in the solution there first: exercises wait if the container cannot "
                "confine them, unless you export with `--trust-code`."
            )
        return lms.Export([build_bundle(course, spec, out or folder, trust_code)], notes)
    graded, page = current_class(course, assignment), student_pages(course, assignment)
    request = lms.ExportRequest(
        assignment=spec,
        standings=graded.outlines,
        out=Path(out or folder),
        page=lambda standing: page(graded.in_full(standing)),
        sheet=sheet and Path(sheet),
        column=column,
        out_of=out_of,
        titles=course.titles(),
        answers=graded.answers,
        undecided=bool(graded.questions or graded.waiting),
    )
    if system == "email":
        done = export_email(course, request, mailing)
    else:
        done = lms.export(system, request)
    questions = [line for q in graded.questions for line in question_lines(assignment, q)]
    changes = map(str, graded.changes)
    return lms.Export(done.files, [*questions, *done.skipped, *changes, *graded.cautions])
