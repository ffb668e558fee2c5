"""Commands for grading a class and getting its grades out."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import grader
from grader.base.errors import UsageError
from grader.cli.options import Id, Json, OptionalId, Out, TrustCode, Who
from grader.cli.terminal import inert, say, short, warn
from grader.course import Course

app = typer.Typer()

Clear = Annotated[bool, Option("--clear", help="Take back the one given earlier.")]


@app.command()
def check(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH...", help="Folders, archives or model files; none to rescore."),
    ] = None,
    assignment: OptionalId = None,
    out: Out = None,
    jobs: Annotated[int | None, Option(min=1, help="Workers. Default: cores + 1.")] = None,
    roster: Annotated[Path | None, Option(metavar="FILE", help="A class list.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    trial: Annotated[bool, Option("--trial", help="Record nothing in the gradebook.")] = False,
    again: Annotated[
        bool, Option("--again", help="Count these files even where later ones are known.")
    ] = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Grade submissions and write a report for each student."""
    from grader.cli import results

    with results.ProgressBar() as progress:
        outcome = grader.check(
            Course.find(),
            paths or [],
            assignment,
            out=out,
            jobs=jobs,
            roster=roster,
            cluster=cluster,
            trial=trial,
            again=again,
            trust_code=trust_code,
            progress=progress,
        )
    if as_json:
        results.print_json(outcome)
    else:
        for graded in outcome.graded:
            results.print_class(graded)
    for line in (*outcome.notes, *outcome.skipped):
        warn(line)
    raise typer.Exit(2 if outcome.skipped else 1 if outcome.errors else 0)


@app.command()
def answer(
    name: Id,
    question: Annotated[str, Argument(help="The question's key, as `check` printed it.")],
    choice: str,
    out: Out = None,
) -> None:
    """Answer a question that keeps students without a mark."""
    from grader.cli import results

    with results.ProgressBar() as progress:
        graded = grader.answer(Course.find(), name, question, choice, out=out, progress=progress)
    results.print_affected(graded)
    for note in graded.notes:
        results.print_note(note)
    say(f"Files: {graded.files}. Questions left: {len(graded.questions)}.")


@app.command()
def undo() -> None:
    """Take back the last check, override, extension, answer or import of marks or data."""
    from grader.cli import results

    undone = grader.undo(Course.find(), progress=results.ProgressBar())
    assignments = ", ".join(undone.assignments)
    say(f"Undid `grader {undone.command}` of {undone.when:%Y-%m-%d %H:%M}, for {assignments}.")
    for line in (*undone.changes, *undone.notes):
        say(inert(str(line)))


# A score such as -1 looks like an option.
@app.command(context_settings={"ignore_unknown_options": True})
def override(
    name: Id,
    student: Who,
    score: Annotated[
        str | None, Argument(help="The final score, or with a sign the points to add, as in +1.")
    ] = None,
    reason: Annotated[str, Option(help="Shown in the student's report.")] = "",
    clear: Clear = False,
    out: Out = None,
) -> None:
    """Set a student's score by hand."""
    from grader.cli import results

    if (score is None) != clear:
        raise UsageError("Give either a score or `--clear`.")
    try:
        points = None if score is None else float(score.replace(",", "."))
    except ValueError:
        raise UsageError(f"`{score}` is not a score such as 7.5, +1 or -1.") from None
    add = score is not None and score.strip().startswith(("+", "-"))
    graded = grader.override(Course.find(), name, student, points, reason, add=add, out=out)
    results.print_affected(graded)


@app.command()
def extend(
    name: Id,
    student: Who,
    due: Annotated[
        str | None, Argument(help="Such as 2027-03-20 (the end of that day) or 2027-03-20T17:00.")
    ] = None,
    clear: Clear = False,
    out: Out = None,
) -> None:
    """Give a student a later due date."""
    from grader.cli import results

    if (due is None) != clear:
        raise UsageError("Give either a date or `--clear`.")
    results.print_affected(grader.extend(Course.find(), name, student, due, out=out))


@app.command()
def remove(student: Who, assignment: OptionalId = None, out: Out = None) -> None:
    """Erase a student and all their data from the course, or from one assignment."""
    removal = grader.remove(Course.find(), student, assignment=assignment, out=out)
    say(f"Removed {student} from {', '.join(removal.assignments)}.")
    for note in (*removal.notes, "Earlier exports and backups still name them."):
        say(inert(note))


@app.command()
def export(
    name: Id,
    to: Annotated[
        str,
        Option(
            metavar="SYSTEM",
            help="moodle, canvas, blackboard, brightspace, gradescope, xlsx or email.",
        ),
    ],
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="The grade sheet that you downloaded there.")
    ] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="The sheet's column for this assignment.")
    ] = None,
    out_of: Annotated[
        float | None, Option(metavar="POINTS", help="The LMS's maximum, if no sheet states it.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: reports/<id>/.")] = None,
    send: Annotated[
        bool, Option("--send", help="Send the emails, and do not only write them.")
    ] = False,
    smtp: Annotated[str, Option(metavar="HOST[:PORT]", help="Your mail server.")] = "",
    sender: Annotated[str, Option("--from", metavar="ADDRESS", help="Your email address.")] = "",
    resend: Annotated[
        list[str] | None, Option(metavar="STUDENT", help="Send this student's email again.")
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Write the files that your LMS imports, or an email for each student."""
    exported = grader.export(
        Course.find(),
        name,
        to.lower(),
        sheet=sheet,
        column=column,
        out=out,
        out_of=out_of,
        send=send,
        smtp=smtp,
        sender=sender,
        resend=resend or (),
        trust_code=trust_code,
    )
    # A class's emails are named by their one folder.
    for path in dict.fromkeys(p.parent if p.suffix == ".eml" else p for p in exported.files):
        say(f"Wrote {short(path)}")
    for line in exported.skipped:
        say(f"  {inert(line)}")
