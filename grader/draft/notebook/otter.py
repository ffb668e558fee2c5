"""Reading an Otter Assign source notebook."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from grader.base.errors import UsageError
from grader.draft.notebook.source import (
    Case,
    Given,
    Manual,
    Question,
    Slot,
    SourceNotebook,
    statements_of,
)
from grader.exercises.answers import NotebookCell

_BOUNDARY = re.compile(
    r"#\s+(assignment\s+config|(?:begin|end)\s+(?:question|prompt|solution|tests))", re.IGNORECASE
)
_FENCED = re.compile(r"^ *```otter *\n(.*?)^ *``` *$", re.MULTILINE | re.DOTALL)
_TEST_CONFIG = re.compile(r"(?is)\A[^\n]*BEGIN\s*TEST\s*CONFIG(.*?)\n[^\n]*END\s*TEST\s*CONFIG")
_IGNORED = re.compile(
    r"(?m)^\s*# ?BEGIN IGNORE(?s:.*?)# END IGNORE.*\n?|^.*# IGNORE *$\n?|^import otter *$\n?"
)
_SOLUTION_BLOCK = re.compile(
    r"(?m)^([ \t]*)# BEGIN SOLUTION( NO PROMPT)?(?s:.*?)(# END SOLUTION|\Z)\n?"
)
_PROMPT_BLOCK = re.compile(r"(?m)^.*# BEGIN PROMPT(?s:.*?)# END PROMPT.*\n?")
_SOLUTION_LINE = re.compile(r"(?m)^([ \t]*)(?=.*# ?SOLUTION)([^=(#\n]+=(?!=))?.*")


def is_source(cells: Sequence[NotebookCell]) -> bool:
    return any(_boundary(cell) == "begin question" for cell in _unfenced(cells))


def read(cells: Sequence[NotebookCell]) -> SourceNotebook:
    found, block, doctests = SourceNotebook(), "", True
    question: dict[str, Any] = {}
    tests: list[NotebookCell] = []
    first = 0
    for cell in _unfenced(cells):
        kind, text = cell["cell_type"], _IGNORED.sub("", cell["source"])
        match _boundary(cell).split():
            case ["assignment", _]:
                settings = _settings(text)
                doctests = (settings.pop("tests", None) or {}).get("ok_format", True)
                if settings:
                    found.notes.append(f"Otter's settings {', '.join(map(str, settings))}.")
            case ["begin", "question"]:
                question, first, tests = _settings(text), len(found.parts), []
            case ["end", "question"]:
                _end_question(found, question, first, tests, doctests)
                question = {}
            case [side, name]:
                block = name if side == "begin" else ""
            case _ if re.match(r"(?i)\s*##\s*ignore\s*##", text):
                pass
            case _ if block == "tests":
                tests += [cell | {"source": text}] if kind == "code" and text.strip() else []
            case _ if kind == "code" and (block == "solution" or _starter(text) != text):
                name = found.name_for(f"{question.get('name', 'cell')}-{len(found.parts)}")
                found.parts.append(Slot(name, _starter(text), _solution(text)))
            case _ if block == "solution" and "otter_include" not in str(cell["metadata"]):
                if isinstance(last := next(reversed(found.parts[first:]), None), Question):
                    last.answer += f"\n\n{text}"
                else:
                    found.parts.append(Question(f"answer-{len(found.parts)}", text))
            case _:
                found.parts.append(Given(kind, text))
    if question:
        raise UsageError(f"The question `{question.get('name')}` has no `# END QUESTION`.")
    return found


def _unfenced(cells: Sequence[NotebookCell]) -> Iterator[NotebookCell]:
    """An `otter` fence in a text cell stands for a raw cell."""
    for cell in cells:
        if cell["cell_type"] != "markdown":
            yield cell
            continue
        for i, text in enumerate(_FENCED.split(cell["source"])):
            if text.strip():
                yield cell | {"cell_type": "raw" if i % 2 else "markdown", "source": text}


def _boundary(cell: NotebookCell) -> str:
    found = cell["cell_type"] == "raw" and _BOUNDARY.match(cell["source"])
    return " ".join(found[1].lower().split()) if found else ""


def _settings(text: str) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(text) or {}
    except yaml.YAMLError:
        settings = None
    if not isinstance(settings, dict):
        raise UsageError(f"These settings are not `key: value` lines of YAML:\n{text.strip()}")
    return settings


def _starter(code: str) -> str:
    code = _SOLUTION_BLOCK.sub(lambda found: "" if found[2] else f"{found[1]}...\n", code)
    code = re.sub(r"(?m)^.*# (SOLUTION NO PROMPT|BEGIN PROMPT|END PROMPT|SEED) *$\n?", "", code)
    return _SOLUTION_LINE.sub(
        lambda found: f"{found[1]}{found[2] + ' ' if found[2] else ''}...", code
    )


def _solution(code: str) -> str:
    code = re.sub(r"(?m)^ *# (BEGIN|END) SOLUTION.*\n?", "", _PROMPT_BLOCK.sub("", code))
    return re.sub(r" *# ?SOLUTION.*", "", code)


def _end_question(
    found: SourceNotebook,
    question: dict[str, Any],
    first: int,
    tests: list[NotebookCell],
    doctests: bool,
) -> None:
    """The question's name goes to its last code cell or, if it has none, to its written answer."""
    if "name" not in question:
        raise UsageError("A `# BEGIN QUESTION` cell has no `name`.")
    name, points = found.name_for(question["name"]), question.get("points")
    own = found.parts[first:]
    slots = [part for part in own if isinstance(part, Slot)]
    written = [part for part in own if isinstance(part, Question)]
    if slots or written:
        (slots or written)[-1].name = name
    if not tests:
        if question.get("manual"):
            found.parts.append(Manual(name, float(points or 0)))
        elif points:
            found.notes.append(f"The points of `{name}`, which has no tests and is not manual.")
        return
    cases = [_case(f"{name}-{i}", cell, doctests) for i, cell in enumerate(tests, 1)]
    for (case, _), share in zip(cases, _shares(points, [p for _, p in cases], name), strict=True):
        case.points = share
        found.parts.append(case)
    if question.get("all_or_nothing"):
        found.all_or_nothing.add(name)
    if question.get("manual"):
        found.notes.append(f"The manual marking of `{name}`, whose tests earn all its points.")


def _shares(total: Any, stated: list[float | None], name: str) -> list[float]:
    """Cases that state no points share what is left. A question that states none is worth 1."""
    if isinstance(total, dict):
        total = total.get("each", 1) * len(stated)
    elif isinstance(total, list):
        total, stated = None, total if len(total) == len(stated) else []
    taken = sum(points or 0 for points in stated)
    left = (0 if taken else 1) if total is None else total - taken
    if left < -1e-9 or not stated:
        raise UsageError(f"The points of the question `{name}` do not fit those of its tests.")
    return [left / stated.count(None) if points is None else points for points in stated]


def _case(name: str, cell: NotebookCell, doctest: bool) -> tuple[Case, float | None]:
    text = cell["source"]
    config = _TEST_CONFIG.match(text)
    settings = _settings(config[1]) if config else {}
    hidden = settings.get("hidden", bool(re.match(r"(?i)[ \t]*#.*\bhidden\b", text)))
    case = Case(name, "", 0, hidden, message=str(settings.get("failure_message") or ""))
    try:
        statements = statements_of(text[config.end() :].partition("\n")[2] if config else text)
    except SyntaxError as error:
        case.obstacle = f"it is not Python ({error.msg})"
        return case, settings.get("points")
    if doctest:
        case.obstacle = _expect_output(statements, cell)
    elif statements and isinstance(function := statements[0], ast.FunctionDef):
        # Otter passes the notebook's names as the arguments, and all of them as `env`.
        takes_all = "env" in (argument.arg for argument in function.args.args)
        statements = statements_of("env = notebook" * takes_all) + function.body
    else:
        case.obstacle = "it does not start with a function"
    case.code = "\n".join(map(ast.unparse, statements))
    return case, settings.get("points")


def _expect_output(statements: list[ast.stmt], cell: NotebookCell) -> str:
    """Make the last statement assert the cell's saved output, or say why it cannot."""
    printed = "".join(output.get("text", "") for output in cell["outputs"])
    shown = "".join(output.get("data", {}).get("text/plain", "") for output in cell["outputs"])
    shown = re.sub(r"\bnp\.(True|False)_|\bnp\.\w+\d\(([^()]*)\)", r"\1\2", shown)
    if len(statements) == 1 and isinstance(statements[0], ast.FunctionDef):
        return "it never calls its function. Give Otter `tests: {ok_format: false}` and try again"
    match statements[-1:]:
        case [ast.Expr(ast.Call(ast.Name("print"), [value], []))] if printed:
            check = f"str({ast.unparse(value)}).strip() == {printed.strip()!r}"
        case _ if printed:
            return "it compares printed text"
        case [ast.Expr(ast.Compare() as value)] if shown in ("True", ""):
            check = ast.unparse(value)
        case [ast.Expr(value)] if shown:
            check = f"shown({ast.unparse(value)}) == {shown!r}"
        case [ast.Expr()] if cell.get("outputs") == [] and not _is_assertion(statements[-1]):
            return "its output was not saved. Run the notebook, save it and import it again"
        case _:
            return ""
    statements[-1:] = statements_of(f"assert {check}")
    return ""


def _is_assertion(statement: ast.stmt) -> bool:
    """Such as `np.testing.assert_allclose(...)`, which shows nothing when it passes."""
    return bool(re.search("assert|check|test", ast.unparse(statement).partition("(")[0]))
