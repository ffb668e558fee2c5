"""The program of a confined worker that runs a student's cells, in place of a Jupyter kernel.

It holds no test, label or solution, and the grader believes nothing that it says. The fork server
calls `prepare` once. Each worker then confines itself and calls `serve`.
"""

import ast
import builtins
import codeop
import copy
import getpass
import multiprocessing.context
import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
import types
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import MagicMock

from grader.exercises.claims import is_confirmed
from grader.exercises.namespace import (
    ANY_NAME,
    CELL_FILE,
    CellRecord,
    Namespace,
    NoInput,
    OutOfTime,
    Printed,
    describe_error,
)
from grader.exercises.own_model import ModelSteps
from grader.exercises.statements import History, Step, changes, parse, words_in
from grader.exercises.training import training
from grader.exercises.values import LARGEST_PAYLOAD, unpack
from grader.workers.protocol import Channel, Header, Payload

SEED = 0

_PRELOADED = (
    *("pandas", "matplotlib.pyplot", "matplotlib.backends.backend_agg", "PIL.Image"),
    *("IPython.display", "tensorflow.keras", "grader.selfcheck"),
    *("grader.modelfile.read", "grader.engines.keras_engine"),
    *("sklearn.metrics", "sklearn.model_selection", "sklearn.preprocessing"),
)
_ERRORS_OF_BAD_MODELS = ("AssertionError", "IndexError", "ZeroDivisionError", "OutOfTime")
"""Right code can raise these on the outputs of an untrained model."""


def prepare() -> None:
    """Do once what every notebook would do. TensorFlow must not run: its threads cannot fork."""
    os.environ["MPLBACKEND"] = "agg"
    if os.environ["KERAS_BACKEND"] == "torch":
        _prepare_pytorch()
    for module in _PRELOADED:  # Keras imports TensorFlow on any back end, to seed it.
        with suppress(ImportError):
            import_module(module)
    training().skip = True
    _stand_in_for_a_kernel()
    pyplot: Any = sys.modules["matplotlib.pyplot"]
    pyplot.subplots()[1].plot([0, 1], label="warm")  # This loads the fonts and the settings.
    pyplot.close("all")
    pyplot.show = lambda *_, **__: None


def _stand_in_for_a_kernel() -> None:
    def no_input(*_: object, **__: object) -> NoReturn:
        raise NoInput("Nobody can type an answer while a notebook is being marked.")

    def nothing(*_: object, **__: object) -> None:
        pass

    shell = _Shell()
    vars(builtins).update(input=no_input, display=nothing, get_ipython=lambda: shell)
    vars(sys.modules["IPython"])["get_ipython"] = lambda: shell
    getpass.getpass = no_input
    vars(sys.modules["IPython.display"])["display"] = nothing
    # Keras reads folders with a ThreadPool, whose locks would need the machine's shared memory.
    vars(multiprocessing.context)["BaseContext"].Lock = lambda _: threading.Lock()
    sleep = time.sleep
    time.sleep = lambda seconds: sleep(min(float(seconds), 0.001))
    lab = sys.modules["grader.selfcheck"].Lab
    lab.check = lab.save = nothing
    colab = MagicMock(name="google.colab", __path__=[], __spec__=None)
    colab.files.upload = lambda: {p.name: p.read_bytes() for p in Path().iterdir() if p.is_file()}
    sys.modules["google.colab"] = vars(sys.modules["google"])["colab"] = colab
    for name in ("drive", "files", "patches", "output", "auth"):
        sys.modules[f"google.colab.{name}"] = getattr(colab, name)


def _prepare_pytorch() -> None:
    """A confined worker can start no process, so a `DataLoader` ignores its `num_workers`."""
    import_module("torch._dynamo")  # The first optimizer would import it, which takes seconds.
    kind = import_module("torch.utils.data").DataLoader
    iterate = kind.__iter__

    def iterate_here(loader: Any) -> Any:
        alone = copy.copy(loader)
        vars(alone).update(num_workers=0, timeout=0)
        return iterate(alone)

    kind.__iter__ = iterate_here


class _Shell:
    """Magics and shell lines do nothing, except that `%%writefile` writes its file."""

    events = MagicMock()

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        if name == "writefile":
            with Path(line.split()[-1]).open("a" if "-a" in line.split() else "w") as file:
                file.write(body)

    def __getattr__(self, name: str) -> Callable[..., list[str]]:
        return lambda *_, **__: []


def serve(channel: Channel, scratch: Path) -> None:
    os.chdir(scratch)
    os.environ.update(HOME=str(scratch), TMPDIR=str(scratch), KERAS_HOME=str(scratch / ".keras"))
    tempfile.tempdir = str(scratch)
    # Keras chose its folder on import, and `keras.datasets` writes there before it downloads.
    vars(sys.modules["keras.src.backend.config"])["_KERAS_DIR"] = os.environ["KERAS_HOME"]
    (scratch / ".keras").mkdir(exist_ok=True)
    sys.path.insert(0, "")
    sys.dont_write_bytecode = True
    warnings.simplefilter("ignore")
    kernel = Kernel()
    while True:
        request, payload = channel.receive(LARGEST_PAYLOAD)
        reply = kernel.answer(request, payload)
        try:
            channel.send(*reply)
        except (ValueError, RecursionError) as error:  # JSON cannot hold the value.
            channel.send({"raised": describe_error(error)})


class Kernel:
    """Each step that the grader can ask for is a method here."""

    def __init__(self) -> None:
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.namespace = Namespace(vars(module))
        self._history = History()
        self._sources: dict[int, str] = {}
        self._records: dict[int, CellRecord] = {}
        self._unneeded: set[int] = set()
        self._draw = False
        self._own_model = ModelSteps()
        self._compile: Any = codeop.Compile()  # This remembers `from __future__` imports.

    def answer(self, request: Header, payload: bytearray) -> tuple[Header, Payload]:
        training().skip = not request.get("train")
        if "model" in request:
            return self._own_model.answer(request, payload)
        if "claim" in request:
            return {"confirmed": _confirms(request, payload)}, b""
        if "operation" in request:
            with _time_limit(request["seconds"]):
                return self.namespace.answer(request, payload)
        return getattr(self, request["step"])(request) or {}, b""

    def start(self, request: Header) -> None:
        """Take the cells, and pick the side cells that neither a test nor a later cell needs."""
        self._sources = {cell["number"]: cell["source"] for cell in request["cells"]}
        needed = set(request["words"])
        self._draw = bool(needed & {"plt", "pyplot", "matplotlib"})
        # A call of one of the notebook's own functions could change anything.
        functions = set(re.findall(r"\bdef\s+(\w+)", "\n".join(self._sources.values())))
        for cell in reversed(request["cells"]):
            optional = cell["optional"] and ANY_NAME not in needed
            optional = optional and not words_in(cell["source"]) & functions
            if optional and not self._may_change(cell["number"]) & needed:
                self._unneeded.add(cell["number"])
            else:
                needed |= words_in(cell["source"])
        training().spoil = bool(request.get("spoil"))
        self.namespace.names["SEED"] = SEED
        import_module("keras").utils.set_random_seed(SEED)
        random.seed(SEED)

    def run(self, request: Header) -> Header:
        """Run a cell up to its first error. What only this machine lacks does not stop it."""
        number, errors = request["cell"], []
        if number in self._unneeded:
            return {"skipped": True}
        record = self._records[number] = CellRecord(self._sources[number])
        first_fit, stop = len(training().fits), request.get("lost")
        with redirect_stdout(record.printed), redirect_stderr(Printed()):
            statements = self._statements(number)
            with _time_limit(request["seconds"]):
                for statement in statements:
                    error = stop or self._execute(number, statement)
                    step = self._history.add(number, statement, error)
                    if error and not stop:
                        errors.append(error)
                        self._judge(step, statement, error)
                        stop = None if error["lacks"] and error["kind"] != "OutOfTime" else error
        record.fits = first_fit, len(training().fits)
        own = [step.error for step in self._history.steps[-1:] if step.cell == number]
        errors = errors or [error for error in own if error]
        return {"errors": errors, "overran": any(error["kind"] == "OutOfTime" for error in errors)}

    def select(self, request: Header) -> None:
        """The tests of the exercise in these cells come next."""
        self.namespace.exercise = [self._records[n] for n in request["cells"] if n in self._records]

    def explain(self, request: Header) -> Header:
        """What went wrong in the statements behind an exercise that has failed."""
        words = set(request["words"])
        if ANY_NAME in words:
            words = {name for step in self._history.steps for name in step.changes}
        steps = self._history.behind(request["cells"], words)
        errors = {id(step.error): step.error for step in steps if step.error}
        skipped = training().skipped > 0
        deciding = [step.cell for step in steps if step.needs_training and skipped]
        return {
            "errors": list(errors.values())[:20],
            "needs_training": deciding[0] if deciding else None,
            "tests_outcome": skipped and bool(words & self._history.outcomes),
        }

    def _may_change(self, number: int) -> set[str]:
        try:
            statements = parse(self._sources[number], "", draw=False)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return set()
        return set().union(*map(changes, statements))

    def _statements(self, number: int) -> list[ast.stmt]:
        source = self._sources[number]
        try:
            return parse(source, CELL_FILE.format(number), self._draw)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            meant = words_in(source) - self.namespace.names.keys()
            problem = describe_error(error) | {"cell": number}
            problem["code"] = (getattr(error, "text", None) or "")[:200]
            self._history.steps.append(Step(number, set(), meant, error=problem))
            return []

    def _execute(self, number: int, statement: ast.stmt) -> Header | None:
        steps = training().steps
        try:
            code = self._compile(ast.Module([statement], []), CELL_FILE.format(number), "exec")
            exec(code, self.namespace.names)
        except BaseException as error:
            problem = describe_error(error)
            if isinstance(error, OutOfTime) and training().steps > steps:
                problem["lacks"] = "time", ""
            # It may come from an earlier cell's function, or a loop's jump, which has no line.
            if problem["cell"] != number or not problem["line"]:
                problem |= {"cell": number, "line": statement.lineno}
            lines = self._sources[number].splitlines()
            return problem | {"code": "".join(lines[problem["line"] - 1 : problem["line"]])[:200]}
        return None

    def _judge(self, step: Step, statement: ast.stmt, error: Header) -> None:
        untrained = training().skipped > 0 and self._history.reads_outcome(statement)
        step.needs_training = untrained and error["kind"] in _ERRORS_OF_BAD_MODELS


def _confirms(request: Header, payload: bytearray) -> bool:
    try:
        summary = unpack(request["claim"], payload, repr)
        return is_confirmed(summary, request["architecture"], import_module("keras").__version__)
    except Exception:  # The reader refuses it, or it is not a summary at all.
        return False


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Interrupt the student's code, so that the names it has defined so far are kept.

    Code that ignores this is ended by the grader's watchdog.
    """

    def interrupt(_: int, frame: types.FrameType | None) -> None:
        inside = (Kernel._execute.__code__, Namespace.answer.__code__)
        while frame and frame.f_code not in inside:
            frame = frame.f_back
        if frame:
            raise OutOfTime

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
