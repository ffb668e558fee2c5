"""Deciding which assignment each submission is for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from grader.errors import UsageError
from grader.people import Submission


@dataclass(frozen=True)
class Placement:
    placed: dict[str, list[Submission]] = field(default_factory=dict)
    unassigned: list[str] = field(default_factory=list)
    incidental: set[str] = field(default_factory=set)
    """Assignments that the batch is not about: a few files only happen to fit them."""


Displaces = Callable[[Submission, str], bool]
"""Whether a submission would take the place of one that an assignment has in the gradebook."""


def place_in(assignment: str, submissions: list[Submission], displaces: Displaces) -> Placement:
    """All in one assignment. A file named for another counts only where there is nothing else."""
    served = {s.student.id for s in submissions if s.file and s.assignment in (None, assignment)}
    placement = Placement({assignment: []})
    for submission in submissions:
        student = submission.student.id
        if submission.assignment not in (None, assignment) and (
            student in served or displaces(submission, assignment)
        ):
            placement.unassigned.append(
                f"{_name(submission)}: named for `{submission.assignment}`, "
                f"so not graded as `{assignment}`."
            )
        else:
            placement.placed[assignment].append(submission)
            served.update([student] if submission.file else [])
    return placement


def place(
    submissions: list[Submission], fitting: list[list[str]], displaces: Displaces
) -> Placement:
    """By name, else by the one assignment that the shapes fit, else with most of the class.

    `fitting` lists, for each submission, the assignments that it may be for; none for a file that
    cannot be opened, and none for an empty folder.
    """
    sure = Counter(options[0] for options in fitting if len(options) == 1)
    main = next((name for name, count in sure.items() if 2 * count > sure.total()), None)
    if not sure:
        options = sorted({name for options in fitting for name in options})
        hint = f"They fit {' and '.join(options)}. " if options else ""
        raise UsageError(
            f"Neither the files' names nor their shapes tell which assignment they are for. "
            f"{hint}Name it with `-a ID`."
        )
    served = {s.student.id for s, fit in zip(submissions, fitting, strict=True) if fit == [main]}
    named = {main, *(submission.assignment for submission in submissions)}
    incidental = set(sure) - named if main else set()
    placement = Placement({name: [] for name in sorted(sure)}, [], incidental)
    for submission, options in zip(submissions, fitting, strict=True):
        if len(options) == 1 and options[0] in incidental and displaces(submission, options[0]):
            options = []  # Last week's model, handed in by mistake, must not alter that mark.
        if len(options) == 1:
            placement.placed[options[0]].append(submission)
        elif main and (main in options or (not options and submission.student.id not in served)):
            placement.placed[main].append(submission)
        elif submission.file is None:
            for submissions_there in placement.placed.values():
                submissions_there.append(submission)
        else:
            placement.unassigned.append(
                f"{_name(submission)}: its assignment is unclear. Check it with `-a ID`."
            )
    return replace(
        placement, placed={name: them for name, them in placement.placed.items() if them}
    )


def _name(submission: Submission) -> str:
    return f"{submission.file_name} of {submission.student.id}"
