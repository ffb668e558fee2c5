"""Auto-graded Keras assignments. Each command of `grader` is one of the calls below.

They are imported on first use, so that `import grader` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grader.course import Course as Course
    from grader.errors import GraderError as GraderError
    from grader.errors import Refusal as Refusal
    from grader.errors import UsageError as UsageError
    from grader.exports import export as export
    from grader.grading.amend import extend as extend
    from grader.grading.amend import override as override
    from grader.grading.amend import standings as standings
    from grader.grading.moving import backup as backup
    from grader.grading.moving import restore as restore
    from grader.grading.removal import remove as remove
    from grader.grading.run import check as check
    from grader.grading.single import inspect as inspect
    from grader.grading.single import predict as predict

__version__ = "0.1.0"

_HOMES = {
    "course": ("Course",),
    "errors": ("GraderError", "Refusal", "UsageError"),
    "exports": ("export",),
    "grading.amend": ("extend", "override", "standings"),
    "grading.removal": ("remove",),
    "grading.moving": ("backup", "restore"),
    "grading.run": ("check",),
    "grading.single": ("inspect", "predict"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"grader.{module}"), name)
    raise AttributeError(f"module 'grader' has no attribute {name!r}")
