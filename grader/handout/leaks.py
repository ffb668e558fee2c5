"""Searching all of a course's handouts for what students must not receive."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b, sha256
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.zips import read_zip
from grader.course import Course
from grader.data.dataset import Dataset, Examples
from grader.data.load import load_dataset, provenance, source_file_hash, source_rows, split_name
from grader.exercises.suite import HIDDEN, PUBLIC
from grader.handout.build import HANDOUT_FILES, Handout
from grader.handout.solution import model_answers, sections, solution_file
from grader.inputs.base import fields
from grader.inputs.pictures import read_picture
from grader.selfcheck.exercises import LIBRARIES
from grader.spec import Assignment

_SHORTEST = 40
"""Characters below which a whole solution, such as `model.summary()`, gives nothing away."""
_PASSAGE = 240
"""Characters of consecutive lines that count as copied, from a longer piece of code."""
_ROWS = 3
"""Held-out rows in one text that are no longer a coincidence."""
_NOT_TEXT = (".h5", ".jpeg", ".jpg", ".keras", ".npy", ".npz", ".png", ".pyc")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class _Release:
    assignment: Assignment
    dataset: Dataset
    public: bool
    """Whether it holds nothing back."""
    columns: tuple[str, ...]

    @classmethod
    def of(cls, course: Course, assignment: Assignment, dataset: Dataset) -> "_Release":
        facts = provenance(course, assignment)
        return cls(assignment, dataset, facts.public, facts.columns)

    @property
    def name(self) -> str:
        return self.assignment.id

    @property
    def numeric_columns(self) -> tuple[str, ...]:
        """A table's inputs, and its targets unless they are classes."""
        x = self.dataset.train.x
        if self.dataset.input_kind.name in ("text", "series"):
            return ()
        if x.dtype.names:
            numeric = (name for name, values in fields(x).items() if values.dtype.kind == "f")
            return tuple(name for name in numeric if name in self.columns)
        inputs = x[0].size
        return self.columns[:inputs] if self.assignment.classes else self.columns

    def identities(self, examples: Examples, columns: list[str]) -> set[bytes]:
        if examples.x.dtype.names:
            return _hashes(np.column_stack([examples.x[name] for name in columns]))
        return _hashes(_with_targets(examples)[:, [self.columns.index(name) for name in columns]])


def find_leaks(course: Course, handout: Handout) -> list[str]:
    """A sentence for each leak that there would be once `handout` is released."""
    texts = dict(_texts(course, handout))
    releases = list(_releases(course, handout))
    stale = set(course.releases()) - {release.name for release in releases}
    secret = course.secret().decode(errors="replace").strip()
    return [
        *(f"{place} holds the course's secret." for place in texts if secret in texts[place]),
        *_copied_code(course, handout, texts),
        *_copied_answers(course, texts),
        *(_shared_examples(course, releases) if handout.dataset else ()),
        *_copied_sources(course, handout, releases),
        *_held_out_figures(handout, releases),
        *_quoted_texts(releases, texts),
        *_quoted_rows(releases, {p: text for p, text in texts.items() if _folder(p) not in stale}),
    ]


def _folder(place: str) -> str:
    return place.split("/")[1].removesuffix(".zip")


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


def _releases(course: Course, handout: Handout) -> Iterator[_Release]:
    """The new one first. Data that has changed is checked when it is released again."""
    new = handout.assignment
    if handout.dataset:
        yield _Release.of(course, new, handout.dataset)
    for name, digest in course.releases().items():
        if name != new.id:
            with suppress(UsageError):
                assignment = course.assignment(name)
                if (dataset := load_dataset(course, assignment)).digest == digest:
                    yield _Release.of(course, assignment, dataset)


def _shared_examples(course: Course, releases: list[_Release]) -> Iterator[str]:
    new = releases[0]
    for other in releases[1:]:
        if split_name(course, new.assignment) == split_name(course, other.assignment):
            if new.assignment.takes_table != other.assignment.takes_table:
                yield (
                    f"{new.name} and {other.name} hold out the same examples, and the one that "
                    f"takes predictions hands out their inputs. Give both the same `hand_in`."
                )
            continue
        source = source_file_hash(course, new.assignment)
        one_file = source is not None and source == source_file_hash(course, other.assignment)
        rows = {r.name: source_rows(course, r.assignment) for r in (new, other) if one_file}
        for giver, keeper in ((new, other), (other, new)):
            if keeper.public:
                continue
            if one_file:
                shared = len(
                    np.intersect1d(rows[giver.name].handed_out, rows[keeper.name].held_out)
                )
            else:
                shared = _equal_examples(giver, keeper)
            if shared:
                yield (
                    f"{giver.name} hands out {shared:,} of the examples that {keeper.name} holds "
                    f"out. Assignments with one source must share a split: give them the same "
                    f'`source` file, and put `split_as = "{split_name(course, other.assignment)}"` '
                    f"in the `[data]` of {new.name}, or see `same_as`."
                )


def _equal_examples(giver: _Release, keeper: _Release) -> int:
    """How many held-out examples are handed out from another file, in any shape or column order."""
    given, kept = giver.dataset, keeper.dataset.held_out
    assert kept is not None
    parts = [part for part in (given.train, given.validation, given.practice) if part]
    common = [name for name in keeper.numeric_columns if name in giver.numeric_columns]
    if len(common) > 1:
        held, own = (keeper.identities(part, common) for part in (kept, keeper.dataset.train))
        shared = held & set().union(*(giver.identities(part, common) for part in parts))
        # Columns with few values, such as age and sex, also match between different rows.
        if len(shared) >= max(_ROWS, len(held) / 10) + 3 * len(held & own):
            return len(shared)
    if given.train.x[0].size != kept.x[0].size:
        return 0
    # A regression's row is its inputs and targets: one input alone may be measured many times.
    regressions = [r for r in (giver, keeper) if r.dataset.train.are_measurements]
    if len(regressions) == 1 and kept.x[0].size == 1:
        return 0

    def identities(part: Examples) -> set[bytes]:
        if part.x.dtype.kind == "S":
            return _hashes(part.identifying_rows())
        return _hashes(_with_targets(part) if len(regressions) == 2 else part.x)

    return len(identities(kept) & set().union(*map(identities, parts)))


def _with_targets(examples: Examples) -> NDArray[Any]:
    return np.hstack([part.reshape(len(examples), -1) for part in (examples.x, examples.y)])


def _hashes(rows: NDArray[Any]) -> set[bytes]:
    return {blake2b(row.tobytes(), digest_size=16).digest() for row in rows}


def _copied_sources(course: Course, handout: Handout, releases: list[_Release]) -> Iterator[str]:
    """An exact copy of a data source, or of a file in one."""
    names = {sha256(handout.files[name]).hexdigest(): name for name in handout.copied}
    sizes = {len(handout.files[name]) for name in handout.copied}
    for release in releases:
        if release.public or not names:
            continue
        owner = course.assignment(release.assignment.data.same_as or release.name)
        source = owner.folder / owner.data.source
        paths = (path for path in (source, *source.rglob("*")) if path.is_file())
        hashes = {sha256(p.read_bytes()).hexdigest() for p in paths if p.stat().st_size in sizes}
        for digest, name in names.items():
            if digest in hashes or digest == owner.data.sha256:
                yield f"{name} is the data of {release.name}, which includes held-out examples."


def _held_out_figures(handout: Handout, releases: list[_Release]) -> Iterator[str]:
    """A figure may be a copy of one of the photos that a data set was made from."""
    for release in releases:
        kept = release.dataset.held_out
        if (
            release.public
            or kept is None
            or release.dataset.input_kind.name != "pictures"
            or not handout.copied
        ):
            continue
        held = _hashes(kept.x)
        for name in handout.copied:
            picture = read_picture(handout.files[name], kept.x.shape[1:])
            if picture is not None and _hashes(picture[None]) & held:
                yield f"The figure {name} is a picture that {release.name} holds out."


def _quoted_rows(releases: list[_Release], texts: dict[str, str]) -> Iterator[str]:
    """A table's held-out rows: a few pasted into a lesson, or all in a copy of the source."""
    quoted = {place: list(_rows_of_numbers(text)) for place, text in texts.items()}
    for release in releases:
        kept = release.dataset.held_out
        if release.public or kept is None or kept.x.ndim != 2:
            continue
        regression = kept.are_measurements
        table = kept.identifying_rows()
        held, width = set(map(tuple, table.tolist())), table.shape[1]
        for place, rows in quoted.items():
            found = held & {row if regression else row[:width] for row in rows}
            if len(found) >= max(_ROWS, 0 if place.endswith(".ipynb") else len(held)):
                yield f"{place} holds {len(found):,} of the rows that {release.name} holds out."


def _quoted_texts(releases: list[_Release], texts: dict[str, str]) -> Iterator[str]:
    """Held-out texts that were pasted into a lesson as examples."""
    notebooks = {p: " ".join(t.split()).encode() for p, t in texts.items() if p.endswith(".ipynb")}
    for release in releases:
        kept = release.dataset.held_out
        if release.public or kept is None or kept.x.dtype.kind != "S":
            continue
        held = {text for text in kept.x.tolist() if len(text) >= _SHORTEST}
        for place, notebook in notebooks.items():
            if (count := sum(text in notebook for text in held)) >= _ROWS:
                yield f"{place} holds {count:,} of the texts that {release.name} holds out."


def _rows_of_numbers(text: str) -> Iterator[tuple[float, ...]]:
    """The numbers at the start of each line that has two or more."""
    for line in text.splitlines():
        fields = takewhile(_NUMBER.fullmatch, re.findall(r"[^\s,;|()\[\]]+", line))
        if len(row := tuple(map(float, fields))) > 1:
            yield row
