"""Every error that the grader raises on purpose."""

from collections.abc import Iterable
from typing import Literal

from grader.base.i18n import Message


class GraderError(Exception):
    """The base of all of them. Its text is written for the person at the keyboard."""


class UsageError(GraderError):
    """A wrong call, spec, data file or course. The command exits with status 2."""


class WorkerError(GraderError):
    """The grader or its machine failed on one file. Never the student's fault."""


class Refusal(GraderError):
    """A file that will not be run. The message gives the cause and then the fix."""

    def __init__(self, status: Literal["invalid", "review"], code: str, message: Message) -> None:
        super().__init__(status, code, message)
        self.status = status
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message.render()


def did_you_mean(word: str, valid: Iterable[str]) -> str:
    import difflib

    spellings = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0)
    return f"Did you mean `{spellings[nearest[0]]}`?" if nearest else ""


class MissingPredictions(WorkerError):
    """The predictions are not stored, and the model's file is not at hand."""


class OutdatedPredictions(MissingPredictions):
    """Only an earlier setup's predictions are stored, and they do not cover these examples."""
