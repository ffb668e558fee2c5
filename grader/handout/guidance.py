"""What a handout adds to a lesson to keep a student on track, and the outline that `lab` reads."""

import builtins
import json
import re
import symtable
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from grader.base.cells import Cell
from grader.base.i18n import Language, Message
from grader.selfcheck.session import Outline

_HEADING = re.compile(r"#+ (.*)")
_NAME_IN_PROSE = re.compile(r"`(\w+)[`(]")
_MAGIC = re.compile(r"^(\s*)[%!].*", re.MULTILINE)


def guided(cells: Sequence[Cell], tested: Collection[str], language: Language) -> Iterator[Cell]:
    """Add a check after each tested exercise, and a reminder to cells that need earlier ones.

    After a restart none of our code is loaded, so only the cell itself can say what to run.
    """
    advice = Message("Run the set-up cell first.").render(language)
    reminder = f'assert "lab" in globals(), {json.dumps(advice, ensure_ascii=False)}'
    set_up = False
    for cell in cells:
        defined, used = _names(cell)
        if set_up and (cell.slot or used - defined) and not cell.source.startswith("%%"):
            yield replace(cell, source=f"{reminder}\n{cell.source}")
        else:
            yield cell
        set_up = set_up or "lab" in defined
        if set_up and cell.slot in tested:
            yield Cell("code", f'{reminder}\nlab.check("{cell.slot}")', aside=True)


def outline(cells: Sequence[Cell]) -> Outline:
    """An exercise asks for the names that its text quotes and the lesson's own cells use."""
    code = "\n".join(cell.source for cell in cells if cell.kind == "code")
    used = set(re.findall(r"(?<![.\w\"])\w+", code))
    sources: list[tuple[Cell, str, set[str]]] = []
    section, prose = "", ""
    for cell in cells:
        if cell.kind == "code":
            asked = used.intersection(_NAME_IN_PROSE.findall(prose)) if cell.slot else set()
            sources.append((cell, section, asked | _names(cell)[0]))
        elif heading := _HEADING.match(cell.source):
            section, prose = heading[1], cell.source
        else:
            prose += cell.source
    lesson = Outline(demos=[c.source.strip() for c, _, _ in sources if c.aside and not c.slot])
    # Where several cells have a name, those that the final model depends on come first.
    for cell, section, names in sorted(sources, key=lambda s: (s[0].aside, bool(s[0].slot))):
        for name in sorted(names - lesson.given.keys() - lesson.asked.keys()):
            (lesson.asked if cell.slot else lesson.given)[name] = section
    return lesson


def _names(cell: Cell) -> tuple[set[str], set[str]]:
    """The names that a cell defines, and those that it looks up as it runs."""
    source = _MAGIC.sub(r"\1pass", cell.source) if cell.kind == "code" else ""
    try:
        symbols = symtable.symtable(source, "cell", "exec").get_symbols()
    except SyntaxError:  # An exercise may start from code with gaps.
        return set(), set()
    defined = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    return defined, {s.get_name() for s in symbols if s.is_referenced()} - vars(builtins).keys()
