"""A cell's statements: making them fit to run on the grader, and seeing what depends on what.

Nothing here runs any code. It parses what a student wrote, so it is used only inside a worker.
"""

import ast
import builtins
import linecache
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

_WRAPPING_MAGIC = re.compile(r"\A\s*%%(?:time|timeit|capture|prun)\b.*")
_TIMING_MAGIC = re.compile(r"^(\s*(?:[\w, ]+= *)?)%time +", re.MULTILINE)
_STUDENTS_FOLDER = re.compile(
    r"/content\b|/kaggle/|(\./)?g?drive/My|/home/\w|/Users/\w|[C-Zc-z]:[\\/]+\w[\w ]"
)
_WINDOWS_FILE = re.compile(r"[\w .:\\/-]*\\[\w .-]+\.\w+")
_NOT_DRAWING = ("savefig", "imsave")
_OUTCOMES = {"history", "evaluate", "predict", "get_weights", "logs"}
"""Code gets the outcome of training through these names."""


def parse(source: str, file: str, draw: bool) -> list[ast.stmt]:
    """The cell as plain Python. Unless `draw`, plots that nothing reads are left undrawn."""
    source = _WRAPPING_MAGIC.sub("", source)
    try:
        tree = ast.parse(source, file)
    except SyntaxError:
        # IPython drops the blank lines at the start, which would change every line's number.
        blank = source[: len(source) - len(source.lstrip())].count("\n")
        manager: Any = TransformerManager
        source = "\n" * blank + manager().transform_cell(_TIMING_MAGIC.sub(r"\1", source))
        tree = ast.parse(source, file)
    # `tf.function` reads a function's source, to turn its `if` and `for` into a graph.
    linecache.cache[file] = len(source), None, f"{source}\n".splitlines(keepends=True), file
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = _local_path(node.value)
    plots = [node for node in nodes if isinstance(node, ast.Expr) and _is_plot(node.value)]
    if not draw and len(plots) == sum(isinstance(n, ast.Name) and n.id == "plt" for n in nodes):
        for plot in plots:  # The arguments are still worked out, so that their errors remain.
            call: Any = plot.value
            parts = [call.func, *call.args, *(keyword.value for keyword in call.keywords)]
            plot.value = ast.copy_location(ast.Tuple(parts, ast.Load()), call)
    return tree.body


def _is_plot(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name("plt"), name)):
            return name not in _NOT_DRAWING
    return False


def _local_path(text: str) -> str:
    """A path in the student's Drive or computer, turned into the handout's copy of that file."""
    theirs = _STUDENTS_FOLDER.match(text)
    if len(text) > 250 or "\0" in text or not (theirs or _WINDOWS_FILE.fullmatch(text)):
        return text
    path, slash = PurePosixPath(text.replace("\\", "/")), "/" * text.endswith(("/", "\\"))
    parts = [part for part in path.parts if part.strip("./") and len(part.encode()) < 250]
    for start in range(len(parts)):
        if (local := Path(*parts[start:])).exists():
            return f"{local}{slash}"
    return text if not theirs else path.name if path.suffix else f".{slash}"


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def reads(node: ast.AST) -> set[str]:
    """The notebook's names that this uses, which leaves out a function's own."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    names = {name for child in ast.iter_child_nodes(node) for name in reads(child)}
    if isinstance(node, ast.AugAssign):
        return names | changes(node)
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        inside = list(ast.walk(node))
        own = {n.arg for n in inside if isinstance(n, ast.arg)} | set(_stored(inside))
        shared = {name for n in inside if isinstance(n, ast.Global) for name in n.names}
        return names - own | shared | reads(node.args)
    return names


def changes(node: ast.AST) -> set[str]:
    """The names that this binds, and those whose objects it may change."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            shared = (n.names for n in ast.walk(node) if isinstance(n, ast.Global))
            return {node.name}.union(*shared)
        case ast.alias(name, other_name):
            return {other_name or name.split(".")[0]}
        case ast.Name(name, ast.Store() | ast.Del()):
            return {name}
        case (
            ast.Attribute(owner, _, ast.Store())
            | ast.Subscript(owner, _, ast.Store())
            | ast.Expr(ast.Call(ast.Attribute(owner)))
        ):
            return reads(owner)
    return {name for child in ast.iter_child_nodes(node) for name in changes(child)}


def _stored(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))


@dataclass
class Step:
    """A statement that ran, or that should have."""

    cell: int
    reads: set[str]
    changes: set[str]
    replaces: set[str] = field(default_factory=set)
    """The names whose earlier values no longer matter after it."""
    error: dict[str, Any] | None = None
    needs_training: bool = False
    """Whether it may have gone another way after real training."""


class History:
    """The statements so far, from which to find what a failed exercise depended on."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.outcomes = set(_OUTCOMES)
        """The names whose values come from a model's training."""
        self._bodies: dict[str, set[str]] = {}

    def add(self, cell: int, statement: ast.stmt, error: dict[str, Any] | None) -> Step:
        step = Step(cell, self._with_bodies(reads(statement)), changes(statement), error=error)
        match statement:
            case ast.FunctionDef() | ast.ClassDef():
                self._bodies[statement.name] = reads(statement)
                step.replaces = {statement.name}
            case ast.Assign(targets):
                step.replaces = set(_stored(n for target in targets for n in ast.walk(target)))
            case ast.Import() | ast.ImportFrom():
                step.replaces = step.changes
        if error:
            step.replaces = set()
        self.outcomes -= step.replaces - step.reads - _OUTCOMES
        for node in ast.walk(statement):
            if isinstance(node, ast.Assign | ast.FunctionDef) and self.reads_outcome(node):
                self.outcomes |= changes(node)
        step.needs_training = any(
            self.reads_outcome(node.test) and _compares_size(node.test)
            for node in ast.walk(statement)
            if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert)
        )
        self.steps.append(step)
        return step

    def reads_outcome(self, node: ast.AST) -> bool:
        attributes = {n.attr for n in ast.walk(node) if isinstance(n, ast.Attribute)}
        return bool(reads(node) & self.outcomes or attributes & _OUTCOMES)

    def behind(self, cells: Sequence[int], names: set[str]) -> list[Step]:
        """The steps of `cells`, and all that they and `names` depend on, in order."""
        needed, found = self._with_bodies(names), []
        defined = set(vars(builtins)).union(*(step.changes for step in self.steps))
        for step in reversed(self.steps):
            # A failed `from library import *` might have given any name that nothing else did.
            might_give = step.error and "*" in step.changes and needed - defined
            if step.cell in cells or step.changes & needed or might_give:
                needed = needed - step.replaces | step.reads
                found.append(step)
        return found[::-1]

    def _with_bodies(self, names: set[str]) -> set[str]:
        """A function reads the notebook's names when it is called, not when it is defined."""
        while more := set().union(*(self._bodies.get(name, ()) for name in names)) - names:
            names = names | more
        return names


def _compares_size(condition: ast.expr) -> bool:
    return any(isinstance(n, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for n in ast.walk(condition))
