"""The notebook's side of a test: it answers requests about the student's names and objects.

The same code answers in a confined worker and, for `lab.check`, in the student's own kernel.
"""

import ast
import builtins
import errno
import io
import itertools
import operator
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from grader.exercises.values import pack, unpack

Header = dict[str, Any]

CELL_FILE = "<cell {}>"
ANY_NAME = "*"
"""Among the names that tests ask for, this stands for all of them."""

_MOST_ITEMS = 100_000
_MOST_PRINTED = 100_000
_LIBRARIES = {"np": "numpy", "tf": "tensorflow", "keras": "keras", "torch": "torch"}


class OutOfTime(BaseException):
    """Raised inside code that has used up its time. `except Exception` does not stop it."""


class NoInput(EOFError):
    """Raised by `input()` on the grader."""


class Printed(io.StringIO):
    """Keeps the start of what is printed."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, _MOST_PRINTED - self.tell())])
        return len(text)


@dataclass
class CellRecord:
    """What one cell did when it ran."""

    source: str
    printed: Printed = field(default_factory=Printed)
    fits: tuple[int, int] = (0, 0)
    """Where its calls start and end in the list of all `fit` calls."""


class Namespace:
    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names
        self.exercise: list[CellRecord] = []
        """The cells of the exercise that is being tested."""
        self._objects: dict[int, object] = {}

    def answer(self, request: Header, payload: bytes | bytearray) -> tuple[Header, bytearray]:
        try:
            arguments = unpack(request["arguments"], payload, self._objects.__getitem__)
            with redirect_stdout(Printed()):
                value = self._operations()[request["operation"]](*arguments)
                tree, content = pack(value, self._refer)
            return {"value": tree}, content
        except (Exception, SystemExit, OutOfTime) as error:
            return {"raised": describe_error(error)}, bytearray()

    def _operations(self) -> dict[str, Callable[..., object]]:
        from grader.exercises.training import compile_settings, summary_of, training

        cells = self.exercise
        return {
            "has": self.names.__contains__,
            "name": self.names.__getitem__,
            "eval": self._evaluate,
            "attribute": getattr,
            "call": lambda function, arguments, keywords: function(*arguments, **keywords),
            "item": operator.getitem,
            "length": len,
            "truth": bool,
            "items": lambda values: list(itertools.islice(values, _MOST_ITEMS)),
            "next": next,
            "summary": summary_of,
            "architecture": lambda model: model.to_json(),
            "compiled": compile_settings,
            "model_fits": training().fits_of,
            "fits": lambda: [fit for cell in cells for fit in training().fits_between(*cell.fits)],
            "printed": lambda: "".join(cell.printed.getvalue() for cell in cells),
            "source": lambda: "\n".join(cell.source for cell in cells),
        }

    def _refer(self, value: object) -> object:
        self._objects[id(value)] = value
        return [id(value), [kind.__name__ for kind in type(value).__mro__]]

    def _evaluate(self, code: str, values: dict[str, object]) -> object:
        libraries = {name: sys.modules[m] for name, m in _LIBRARIES.items() if m in sys.modules}
        names = libraries | self.names | values
        statements = ast.parse(code).body
        last = statements.pop() if statements and isinstance(statements[-1], ast.Expr) else None
        exec(compile(ast.Module(statements, []), "<test>", "exec"), names)
        if isinstance(last, ast.Expr):
            return eval(compile(ast.Expression(last.value), "<test>", "eval"), names)
        return None


def describe_error(error: BaseException) -> Header:
    """The error's kind and text, the cell that it came from, and what the machine lacked."""
    start, end = CELL_FILE.split("{}")
    places = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 1))
    ours = [(int(file[len(start) : -len(end)]), n) for file, n in places if file.startswith(start)]
    try:
        text = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        text = ""
    return {
        "kind": type(error).__name__,
        "base": next(k.__name__ for k in type(error).__mro__ if hasattr(builtins, k.__name__)),
        "text": text[:1000],
        "cell": ours[-1][0] if ours else None,
        "line": ours[-1][1] if ours else None,
        "lacks": _lacking(error),
    }


def _lacking(error: BaseException) -> tuple[str, str] | None:
    """What the student's own machine may well have had: a library, a file, a network, or time."""
    for cause in _causes(error):
        kinds = {kind.__name__ for kind in type(cause).__mro__}
        if isinstance(cause, OutOfTime) and _is_inside_a_model(cause):
            return "time", ""
        if isinstance(cause, NoInput):
            return "input", ""
        if isinstance(cause, ImportError):
            return "library", cause.name or str(cause)
        if kinds & {"URLError", "gaierror", "ConnectionError"}:
            return "download", ""
        if isinstance(cause, FileNotFoundError | PermissionError):
            return "file", str(cause.filename or cause)
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return "room", ""
        if kinds & {"NotFoundError", "PermissionDeniedError"}:  # These are TensorFlow's.
            return "file", str(cause)
        if isinstance(cause, ValueError) and str(cause).startswith("File not found"):  # Keras's.
            return "file", str(cause)
    return None


def _is_inside_a_model(error: BaseException) -> bool:
    """Code that overruns there is more likely slow than endless."""
    modules = (
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    libraries = ("keras", "tensorflow", "torch", "sklearn")
    return any(str(name).partition(".")[0] in libraries for name in modules)


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and len(chain) < 10:
        chain.append(cause)
    return chain
