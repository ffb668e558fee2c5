"""Reading an nbgrader source notebook."""

import ast
import re
from collections.abc import Sequence
from typing import Any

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

_STUB = "# YOUR CODE HERE\n{0}raise NotImplementedError()"


def is_source(cells: Sequence[NotebookCell]) -> bool:
    return any(_role(cell).get("solution") or _role(cell).get("grade") for cell in cells)


def read(cells: Sequence[NotebookCell]) -> SourceNotebook:
    found = SourceNotebook()
    for number, cell in enumerate(cells, 1):
        role, code = _role(cell), cell["cell_type"] == "code"
        text = shown = _without(cell["source"], "MARK SCHEME")
        name = found.name_for(role.get("grade_id") or f"cell-{number}")
        points = float(role.get("points") or 0)
        if role.get("solution"):
            shown = _without(text, "HIDDEN TESTS")
            found.parts += _answer_cell(name, shown, code)
        elif role.get("grade") and code:
            found.parts += _cases(name, cell, points)
        else:
            shown = _without(_without(text, "HIDDEN TESTS"), "SOLUTION")
            found.parts.append(Given(cell["cell_type"], shown))
        if shown != text:
            found.notes.append(f"The hidden lines of cell {number}, which is no test.")
        if role.get("task") or (role.get("grade") and (role.get("solution") or not code)):
            found.parts.append(Manual(name, points))
        if text != cell["source"]:
            found.notes.append(f"The mark scheme of `{name}`. Write it as that check's `rubric`.")
    return found


def _answer_cell(name: str, text: str, code: bool) -> list[Given | Slot | Question]:
    """Students get whatever lies outside the solution's markers. Without markers, that is none."""
    solution = re.sub(r"(?m)^.*(BEGIN|END) SOLUTION.*\n?", "", text)
    marked = solution != text
    if code:
        starter = _without(text, "SOLUTION", _STUB) if marked else _STUB.format("")
        return [Slot(name, starter, solution)]
    if not (marked and (asked := _without(text, "SOLUTION").strip())):
        return [Question(name, solution)]
    answers = re.findall(r"(?s)BEGIN SOLUTION[^\n]*\n(.*?)(?:[^\n]*END SOLUTION|\Z)", text)
    return [Given("markdown", asked), Question(name, "\n".join(answers))]


def _role(cell: NotebookCell) -> dict[str, Any]:
    role = cell["metadata"].get("nbgrader")
    return role if isinstance(role, dict) else {}


def _without(text: str, region: str, stub: str = "") -> str:
    """A region that is never closed reaches to the end of the cell."""
    pattern = rf"(?m)^([ \t]*).*BEGIN {region}(?s:.*?)(END {region}.*\n?|\Z)"
    return re.sub(pattern, lambda found: stub and f"{found[1]}{stub.format(found[1])}\n", text)


def _cases(name: str, cell: NotebookCell, points: float) -> list[Case]:
    """A cell is all or nothing, so where it has hidden lines, the visible ones earn nothing."""
    text = cell["source"]
    if re.search(r"#\s*(HASHED\s+)?AUTOTEST\b", text):
        return [Case(name, "", points, obstacle="it has AUTOTEST lines")]
    try:
        statements, visible = statements_of(text), statements_of(_without(text, "HIDDEN TESTS"))
    except SyntaxError as error:
        return [Case(name, "", points, obstacle=f"it is not Python ({error.msg})")]
    if _gives_partial_credit(statements, cell):
        return [Case(name, "", points, obstacle="it works out its own partial credit")]
    whole, public = ([ast.unparse(s) for s in part] for part in (statements, visible))
    if whole == public:
        return [Case(name, text, points)]
    start = next(i for i, line in enumerate(whole) if [line] != public[i : i + 1])
    hidden = Case(name, "\n".join(whole[start:]), points, True, "\n".join(whole[:start]))
    return [Case(name, "\n".join(public), 0), hidden] if public else [hidden]


def _gives_partial_credit(statements: list[ast.stmt], cell: NotebookCell) -> bool:
    """nbgrader takes a number at the end of a test cell as its score."""
    results = [o for o in cell["outputs"] if o.get("output_type") == "execute_result"]
    shown = "".join(result.get("data", {}).get("text/plain", "") for result in results)
    match statements[-1:]:
        case [ast.Expr(ast.Name() | ast.BinOp() | ast.IfExp() | ast.Constant(int() | float()))]:
            return True
    return bool(re.fullmatch(r"[\d.]+", shown))
