"""Writing an imported assignment: its spec, lesson, solution and tests."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from grader.base.errors import Refusal, UsageError
from grader.base.files import write_atomically
from grader.course import Course
from grader.draft.files import title_of
from grader.draft.folder import new_folders, removed_on_error
from grader.draft.notebook import nbgrader, otter
from grader.draft.notebook.pytest_code import HEADER, CannotCarry, Translator, bound, free
from grader.draft.notebook.source import (
    Case,
    Given,
    Manual,
    Question,
    Slot,
    SourceNotebook,
    statements_of,
)
from grader.exercises.answers import NotebookCell, read_notebook
from grader.exercises.suite import HIDDEN, PUBLIC
from grader.handout.lesson import LESSON

_PICTURE = re.compile(r"""!\[[^\]]*\]\(([^)\s]+)[^)]*\)|<img\b[^>]*?src=["']([^"']+)["'][^>]*>""")


def import_notebook(course: Course, id: str, path: Path) -> list[str]:
    """Write the assignment `id`. Returns what could not be carried over, one sentence each."""
    folder, solutions = new_folders(course, id)
    source = _read(path)
    _join_cells_that_tests_need(source)
    public, hidden, points = _tests(source)
    pictures = _pictures(source, path.parent)
    source.notes += _data_files(source, path)
    slots = [(p.name, p.solution.strip() or "pass") for p in source.parts if isinstance(p, Slot)]
    answers = [(p.name, p.answer) for p in source.parts if isinstance(p, Question)]
    header = HEADER.format(origin=re.sub(r'["\\]', "", path.name))
    files = {
        folder / "assignment.toml": _spec(id, source, points),
        folder / LESSON: _lesson(source),
        folder / PUBLIC: public and "\n\n".join([header, *public]),
        solutions / HIDDEN: hidden and "\n\n".join([header, *hidden]),
        solutions / "solution.py": _sections(slots),
        solutions / "answers.md": _sections(answers),
    }
    with removed_on_error(folder, solutions):
        for file, text in files.items():
            if isinstance(text, str) and text:
                write_atomically(file, text)
        for name in pictures:
            write_atomically(folder / name, (path.parent / name).read_bytes())
        course.assignment(id)
    return source.notes


def _read(path: Path) -> SourceNotebook:
    try:
        content = path.read_bytes()
        cells = read_notebook(content)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except Refusal:
        raise UsageError(f"{path} is damaged, too large, or not a notebook.") from None
    language = str(json.loads(content).get("metadata", {}).get("kernelspec", {}).get("language"))
    if language.lower() not in ("python", "none"):
        raise UsageError(f"{path} is in {language}, and only Python notebooks can be imported.")
    if any("checksum" in str(cell["metadata"].get("nbgrader")) for cell in cells):
        raise UsageError(f"{path} is nbgrader's copy for students. Import the one in `source/`.")
    for tool in (otter, nbgrader):
        if tool.is_source(cells):
            source: SourceNotebook = tool.read([_with_attachments(cell) for cell in cells])
            return source
    raise UsageError(
        f"{path} has no cells that nbgrader grades, and no `# BEGIN QUESTION` cell of Otter "
        f"Assign. Import the instructor's source notebook, which has the solutions and tests."
    )


def _with_attachments(cell: NotebookCell) -> NotebookCell:
    """A lesson has no attachments, so each picture goes into the text."""
    text = cell["source"]
    for name, bundle in cell["attachments"].items():
        for kind, data in bundle.items():
            text = text.replace(f"attachment:{name}", f"data:{kind};base64,{''.join(data.split())}")
    return cell | {"source": text}


def _join_cells_that_tests_need(source: SourceNotebook) -> None:
    """Tests run straight after their slot, so a given cell that they need joins that slot."""
    slot, between = None, list[Given]()
    for part in list(source.parts):
        if isinstance(part, Slot):
            slot, between = part, []
        elif isinstance(part, Given) and part.kind == "code":
            between.append(part)
        elif isinstance(part, Case) and slot:
            with suppress(SyntaxError):
                needed = set(free(statements_of(f"{part.visible}\n{part.code}")))
                if any(needed & _changed(cell.source) for cell in between):
                    code = "".join(f"\n\n{cell.source}" for cell in between)
                    slot.starter, slot.solution = slot.starter + code, slot.solution + code
                    source.parts = [p for p in source.parts if not any(p is c for c in between)]
                    between = []


def _changed(code: str) -> set[str]:
    """The names that a cell binds, and those whose methods it calls, as in `model.fit(...)`."""
    return bound(statements_of(code)) | set(re.findall(r"(?m)^\s*(\w+)[.\[]", code))


def _tests(source: SourceNotebook) -> tuple[list[str], list[str], dict[str, float]]:
    """The public and hidden functions, and each slot's points. The other tests become manual."""
    translator, slot = Translator(), ""
    functions: dict[bool, list[str]] = {False: [], True: []}
    points: dict[str, float] = {}
    names: set[str] = set()
    manual = {part.name for part in source.parts if isinstance(part, Manual)}
    for part in list(source.parts):
        if isinstance(part, Given) and part.kind == "code":
            translator.cell(part.source, given=True)
        elif isinstance(part, Slot):
            translator.cell(part.solution, given=False)
            slot = part.name
            if slot in manual:  # It may get tests too, and two checks cannot share a name.
                slot = part.name = source.name_for(f"{slot}-code")
        elif isinstance(part, Case):
            name = re.sub(r"\W", "_", part.name)
            while name in names:
                name += "_all"
            names.add(name)
            try:
                if part.obstacle or not slot:
                    raise CannotCarry(part.obstacle or "no answer cell comes before it")
                functions[part.hidden].append(translator.function(name, slot, part, part.points))
                points[slot] = points.get(slot, 0) + part.points
            except CannotCarry as cause:
                note = f"The test `{part.name}`, because {cause}."
                if part.points:
                    source.parts.append(item := Manual(source.name_for(part.name), part.points))
                    note += f" Its points ({part.points:g}) go to the manual item `{item.name}`."
                source.notes.append(note)
    return functions[False], functions[True], points


def _pictures(source: SourceNotebook, folder: Path) -> set[str]:
    """The figures to copy. One that is not beside the notebook is taken out of the text."""
    names = set()

    def kept(picture: re.Match[str]) -> str:
        link = picture[1] or picture[2]
        if re.match(r"[a-z]{2,}:|//", link):
            return picture[0]
        name = unquote(link)
        if (folder / name).is_file() and not name.startswith("/") and ".." not in name:
            names.add(name)
            return picture[0]
        source.notes.append(f"The figure {name}, which is not in the notebook's folder.")
        return ""

    for part in source.parts:
        if isinstance(part, Given) and part.kind != "code":
            part.source = _PICTURE.sub(kept, part.source)
    return names


def _data_files(source: SourceNotebook, path: Path) -> Iterator[str]:
    code = "\n".join(
        part.solution if isinstance(part, Slot) else part.source
        for part in source.parts
        if isinstance(part, Slot) or (isinstance(part, Given) and part.kind == "code")
    )
    for file in sorted(path.parent.iterdir()):
        quoted = rf"""["'](\./)?{re.escape(file.name)}["'/]"""
        imported = rf"\b(import|from) {re.escape(file.name.removesuffix('.py'))}\b"
        if file != path and re.search(f"{quoted}|{imported}", code):
            yield (
                f"{file.name}, which the notebook uses. If students may have it, copy it into the "
                f"assignment's `handout_files/`."
            )


def _spec(id: str, source: SourceNotebook, points: dict[str, float]) -> str:
    lines = [f'title = "{title_of(id)}"']
    questions = {part.name for part in source.parts if isinstance(part, Question)}
    for part in source.parts:
        if isinstance(part, Slot) and part.name in points:
            lines += ["", "[[checks]]", f'exercise = "{part.name}"']
            lines += [f"points = {points[part.name]:.10g}"]
            lines += ["all_or_nothing = true"] * (part.name in source.all_or_nothing)
        elif isinstance(part, Manual):
            lines += ["", "[[checks]]", f'manual = "{part.name}"', f"points = {part.points:.10g}"]
            lines += ['work = "notebook"'] * (part.name not in questions)
    if len(lines) == 1:
        raise UsageError("The notebook has no test and no manually graded cell.")
    return "\n".join(lines) + "\n"


def _lesson(source: SourceNotebook) -> str:
    blocks: list[str] = []
    prose = ""
    for part in source.parts:
        if isinstance(part, Given) and part.kind != "code":
            # A `python` fence would become a cell.
            prose = re.sub(r"(?m)^(`{3,}) *python\b", r"\1py", part.source.strip())
            blocks.append(prose)
            continue
        if isinstance(part, Question):
            blocks.append(
                _fence(f"question {part.name}", blocks.pop() if prose else "Your answer:")
            )
        elif isinstance(part, Slot):
            blocks.append(_fence(f"python slot={part.name}", part.starter))
        elif isinstance(part, Given) and part.source.strip():
            blocks.append(_fence("python", part.source))
        prose = ""
    text = re.sub(
        r"\{%[-+]?\s*endraw", "{% endraw %}{{ '{%' }}{% raw %} endraw", "\n\n".join(blocks)
    )
    start = '{% extends "handout.md.j2" %}\n{% block lesson %}\n{% raw %}\n'
    return start + text + "\n{% endraw %}\n{% endblock %}\n"


def _fence(opening: str, text: str) -> str:
    marks = max(["``", *re.findall("`+", text)]) + "`"
    return f"{marks}{opening}\n{text.strip()}\n{marks}"


def _sections(texts: list[tuple[str, str]]) -> str:
    """A line that starts with `# %%` would open another section."""
    escaped = ((name, re.sub(r"(?m)^# ?%%", "#", text).strip()) for name, text in texts)
    return "\n".join(f"# %% {name}\n{text}\n" for name, text in escaped)
