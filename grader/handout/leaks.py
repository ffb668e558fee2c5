"""Searching all of a course's handouts for its secret, solutions, answers and hidden tests."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from grader.base.errors import UsageError
from grader.base.zips import read_zip
from grader.course import Course
from grader.exercises.suite import HIDDEN, PUBLIC
from grader.handout.build import HANDOUT_FILES, Handout
from grader.handout.leaked_examples import leaked_examples
from grader.handout.solution import model_answers, sections, solution_file
from grader.selfcheck.exercises import LIBRARIES

_SHORTEST = 40
"""Characters below which a whole solution, such as `model.summary()`, gives nothing away."""
_PASSAGE = 240
"""Characters of consecutive lines that count as copied, from a longer piece of code."""
_NOT_TEXT = (".h5", ".jpeg", ".jpg", ".keras", ".npy", ".npz", ".png", ".pyc")


def find_leaks(course: Course, handout: Handout) -> list[str]:
    """A sentence for each leak that there would be once `handout` is released."""
    texts = dict(_texts(course, handout))
    secret = course.secret().decode(errors="replace").strip()
    return [
        *(f"{place} holds the course's secret." for place in texts if secret in texts[place]),
        *_copied_code(course, handout, texts),
        *_copied_answers(course, texts),
        *leaked_examples(course, handout, texts),
    ]


def _texts(course: Course, handout: Handout) -> Iterator[tuple[str, str]]:
    """The new handout, and whatever else lies under `handouts/`."""
    new = f"handouts/{handout.assignment.id}"
    files = {f"{new}/{name}": content for name, content in handout.files.items()}
    for path in sorted(course.root.glob("handouts/**/*")):
        place = path.relative_to(course.root).as_posix()
        replaced = place in files or place == f"{new}.zip"
        if not replaced and not place.endswith(_NOT_TEXT) and path.is_file():
            yield from _opened(place, path.read_bytes())
    for place, content in files.items():
        yield from _opened(place, content)


def _opened(place: str, content: bytes) -> Iterator[tuple[str, str]]:
    if place.endswith(".zip"):
        for name, member in read_zip(content).items():
            if not name.startswith(("grader/", f"{LIBRARIES}/")):
                yield from _opened(f"{place}/{name}", member)
    elif not place.endswith(_NOT_TEXT):
        text = content.decode(errors="replace")
        if place.endswith(".ipynb"):
            with suppress(ValueError, LookupError, TypeError):
                text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
        yield place, text


def _copied_code(course: Course, handout: Handout, texts: dict[str, str]) -> Iterator[str]:
    """Comments and spacing are ignored. Code that a solution keeps from its slot is no leak."""
    compact = {place: "".join(_code_lines(text)) for place, text in texts.items()}
    starters = "".join(
        line
        for source in [cell.source for cell in handout.cells if cell.slot] + _starters(course)
        for line in _code_lines(source)
    )
    for what, source in _private_code(course):
        lines = _code_lines(source)
        passages = [passage for passage in _passages(lines) if passage not in starters]
        if len(whole := "".join(lines)) >= _SHORTEST:
            passages.append(whole)
        for place, code in compact.items():
            if any(passage in code for passage in passages):
                yield f"{place} holds {what}."


def _copied_answers(course: Course, texts: dict[str, str]) -> Iterator[str]:
    """A model answer, or a passage of one. Case, markup and spacing are ignored."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]+", "", text.casefold())

    prose = {place: letters(text) for place, text in texts.items() if not place.endswith(".csv")}
    for name in course.ids:
        for question, answer in model_answers(course, name).items():
            sentences = [letters(sentence) for sentence in re.split(r"(?<=[.!?])\s", answer)]
            passages = [*_passages(sentences), whole] if (whole := "".join(sentences)) else []
            for place, text in prose.items():
                if len(whole) >= _SHORTEST and any(passage in text for passage in passages):
                    yield f"{place} holds the model answer to `{question}` of {name}."


def _starters(course: Course) -> list[str]:
    """The code that the lessons put in their slots, for students to build on."""
    slot = re.compile(r"^```python[^\n]*slot=[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)
    lessons = course.root.glob("assignments/*/lesson.md.j2")
    return [code for path in lessons for code in slot.findall(path.read_text("utf-8", "replace"))]


def _private_code(course: Course) -> Iterator[tuple[str, str]]:
    for name in course.ids:
        for slot, source in sections(solution_file(course, name)):
            yield f"the solution to `{slot}` of {name}", source
        folder = course.root / "assignments" / name
        for path in sorted(folder.rglob("*.py")):
            given = path.name in ("layers.py", PUBLIC) or folder / HANDOUT_FILES in path.parents
            if not given:  # The others are generators and checks.
                yield f"code from {name}'s {path.name}", path.read_text("utf-8-sig", "replace")
        for slot, source in sections(solution_file(course, name).with_name("right_answers.py")):
            yield f"the right answer `{slot}` of {name}", source
        yield from _hidden_tests(solution_file(course, name).with_name(HIDDEN), name)


def _hidden_tests(path: Path, name: str) -> Iterator[tuple[str, str]]:
    """Each test with its cases. The imports and helpers may well be the same as the public ones."""
    source = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise UsageError(f"{path}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            first = (node.decorator_list[0] if node.decorator_list else node).lineno
            code = "\n".join(source.split("\n")[first - 1 : node.end_lineno])
            yield f"the hidden test `{node.name}` of {name}", code


def _code_lines(source: str) -> list[str]:
    lines = ("".join(line.partition("#")[0].split()) for line in source.splitlines())
    return [line.replace("'", '"') for line in lines if line]


def _passages(lines: list[str]) -> Iterator[str]:
    for start in range(len(lines)):
        passage = ""
        for line in lines[start : start + _PASSAGE]:
            passage += line
            if len(passage) >= _PASSAGE:
                yield passage
                break
