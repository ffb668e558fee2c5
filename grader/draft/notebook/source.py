"""What a source notebook holds, whichever tool it was written for. None of its code is run."""

import ast
import re
from dataclasses import dataclass, field

from grader.spec.assignment import GRADE_COLUMNS

_MAGIC = re.compile(r"^(\s*)(%%?[a-z]|![a-z]).*", re.MULTILINE)


@dataclass
class Given:
    """A cell that students receive as it is."""

    kind: str
    source: str


@dataclass
class Slot:
    """A code cell that students fill in."""

    name: str
    starter: str
    solution: str


@dataclass
class Question:
    """A text cell that students fill in. It answers the text before it."""

    name: str
    answer: str


@dataclass
class Case:
    """A test, which earns all its points or none. It belongs to the slot before it."""

    name: str
    code: str
    points: float
    hidden: bool = False
    visible: str = ""
    """The lines before `code`, where students may see the start of a hidden test."""
    message: str = ""
    obstacle: str = ""
    """Why it cannot be carried over, if that is known already."""


@dataclass
class Manual:
    """Points that a person gives."""

    name: str
    points: float


Part = Given | Slot | Question | Case | Manual


@dataclass
class SourceNotebook:
    parts: list[Part] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be carried over."""
    all_or_nothing: set[str] = field(default_factory=set)
    """The slots that earn their points only if every test passes."""

    def name_for(self, wanted: object) -> str:
        """A name that a check may have, and that no part has yet."""
        taken = {p.name.casefold() for p in self.parts if isinstance(p, Slot | Question | Manual)}
        name = re.sub(r"[^\w-]+", "-", str(wanted)).strip("-") or "item"
        taken.update(GRADE_COLUMNS)
        while name.casefold() in taken:
            name += "_"
        return name


def statements_of(code: str) -> list[ast.stmt]:
    """Magics and shell lines count as `pass`. Raises SyntaxError."""
    try:
        return ast.parse(code).body
    except SyntaxError:
        return ast.parse(_MAGIC.sub(r"\1pass", code)).body
