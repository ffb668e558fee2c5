"""Commands for setting up a course and its assignments."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import grader
from grader.base.i18n import Language
from grader.cli.options import Id
from grader.cli.terminal import say, short, warn
from grader.course import Course

app = typer.Typer()
data = typer.Typer(no_args_is_help=True, help="Manage an assignment's data.")
app.add_typer(data, name="data")


@app.command()
def init(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path()) -> None:
    """Start a course, with the built-in assignments."""
    course = Course.init(folder)
    say(f"Started a course in {course.root} with {len(course.ids)} assignments.")
    say("Next, in that folder: `grader list`, then `grader release ID`.")


@app.command("list")
def list_assignments() -> None:
    """List the course's assignments."""
    course = Course.find()
    titles, released = course.titles(), course.releases()
    width = max(map(len, titles), default=0)
    for name, title in titles.items():
        say(f"{name:{width}}  {title}{' (released)' if name in released else ''}")


@app.command()
def new(
    name: Annotated[str, Argument(metavar="ID", help="A name for the assignment.")],
    source: Annotated[
        Path, Option("--from", metavar="DATA", help="A table, an .npz, pictures or an .ipynb.")
    ],
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="A table's column to predict. Default: a guess.")
    ] = None,
    task: Annotated[
        str | None, Option(metavar="NAME", help="Such as classification. Default: a guess.")
    ] = None,
    inputs: Annotated[
        str | None, Option(metavar="KIND", help="Such as table, text or series. Default: a guess.")
    ] = None,
    window: Annotated[
        int | None, Option(metavar="STEPS", min=1, help="For a series: the steps a model sees.")
    ] = None,
    horizon: Annotated[
        int | None, Option(metavar="STEPS", min=1, help="For a series: the steps it forecasts.")
    ] = None,
    hand_in: Annotated[
        str, Option(metavar="WHAT", help="model, or predictions for a table of answers.")
    ] = "model",
) -> None:
    """Draft an assignment from your own data, or from an nbgrader or Otter notebook."""
    from grader.base.errors import UsageError
    from grader.draft import draft
    from grader.draft.notebook import import_notebook

    if source.suffix.lower() == ".ipynb":
        if label or task or inputs or window or horizon or hand_in != "model":
            raise UsageError("The other options describe data, so they do not go with a notebook.")
        course = _course()
        notes = import_notebook(course, name, source)
        imported = course.assignment(name)
        say(f"Imported {short(imported.folder)}, worth {imported.max_score:g} points.")
        for note in notes:
            say(f"Not carried over: {note}")
        _say_next_steps(name)
        return
    spec = (
        draft(_course(), name, source, label, task, inputs, window, horizon, hand_in)
        / "assignment.toml"
    )
    say(spec.read_text("utf-8"))
    say(f"Drafted {short(spec)}, shown above. Correct any wrong guess there.")
    _say_next_steps(name)


def _say_next_steps(name: str) -> None:
    from grader.engines import has_tensorflow

    if has_tensorflow():
        say(f"Next: `grader verify {name}` tries the solution. Then run `grader release {name}`.")
    else:
        say(f"Next: `grader release {name}`. Without TensorFlow, the solution cannot be tried.")


@data.command("import")
def import_(name: Id, path: Path) -> None:
    """Use a local copy, or your own data, in place of the default source."""
    say(grader.import_data(_course(), name, path))


@app.command()
def release(
    name: Id,
    lang: Annotated[Language | None, Option(help="The handout's language.")] = None,
    confirm: Annotated[
        bool, Option("--confirm", help="Release even though the data differs from last time.")
    ] = False,
) -> None:
    """Write the notebook and data that students receive."""
    from grader import handout

    course = _course()
    path = handout.release(course, course.assignment(name), lang, confirm)
    say(f"Wrote {short(path)}.zip for the students. The same files are in {short(path)}.")
    say("Keep releases.toml in git, and run `grader backup`.")


@app.command()
def verify(
    names: Annotated[list[str] | None, Argument(metavar="[ID...]", help="Default: all.")] = None,
    seeds: Annotated[int, Option(min=1, help="Train the solution this many times.")] = 1,
) -> None:
    """Grade the reference solutions and the wrong attempts."""
    from grader.base.errors import UsageError
    from grader.verify import verify as run

    course, status = _course(), 0
    for assignment in [course.assignment(name) for name in names or course.ids]:
        try:
            verification = run(course, assignment, seeds)
        except UsageError as error:  # One missing download should not hide the other verdicts.
            warn(f"Error: {error}")
            status = 2
        else:
            say("\n".join(verification.lines()))
            status = max(status, not verification.ok)
    raise typer.Exit(int(status))


@app.command()
def backup(path: Annotated[Path | None, Argument(metavar="[FILE]")] = None) -> None:
    """Save the course, secret and grades included, in one file."""
    written = grader.backup(Course.find(), path)
    say(f"Wrote {short(written)}. It holds the secret and the grades: keep it from students.")


@app.command()
def restore(
    path: Annotated[Path, Argument(metavar="FILE")],
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="Default: this course.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Set aside the grades or released secret there now.")
    ] = False,
) -> None:
    """Bring a backup back, here or on another machine."""
    course = grader.restore(path, folder or Course.around() or Path(), replace=replace)
    say(f"Restored the course in {course.root}.")


def _course() -> Course:
    course = Course.find()
    if news := course.announcement():
        warn(news)
    return course
