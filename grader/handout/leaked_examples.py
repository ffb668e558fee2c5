"""Searching all of a course's handouts for the examples that its assignments hold out.

They can get out in three ways: in the public data of another assignment, in a file that the
instructor adds to a handout, or pasted into a lesson.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b, sha256
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.zips import open_members
from grader.course import Course
from grader.data.dataset import Dataset, Examples
from grader.data.load import (
    data_owner,
    load_dataset,
    provenance,
    source_file_hash,
    source_rows,
    split_name,
)
from grader.handout.build import Handout, handout_files
from grader.inputs import as_inputs
from grader.inputs.arrays import load_arrays
from grader.inputs.base import fields
from grader.inputs.pictures import is_picture, read_picture
from grader.inputs.raw_table import number_text
from grader.inputs.text import words
from grader.spec import Assignment
from grader.tables.columns import DataTable, TableColumn, read_table
from grader.tasks.classification import spelling

_ROWS = 3
"""So many held-out examples in one file are no longer a coincidence."""
_SHORTEST_TEXT = 40
"""A shorter text, such as "See you later", may well have been written twice."""
_RUN = 8
"""A series is recognised by this many steps in a row."""
_TABLES = (".csv", ".dat", ".data", ".tsv", ".txt", ".xls", ".xlsx")
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class _Hashed:
    """One of an assignment's input arrays, by the hashes of its examples."""

    example: NDArray[Any]
    held_out: set[bytes]
    training: set[bytes]


@dataclass(frozen=True)
class _Release:
    """An assignment's data, and what its held-out examples are recognised by."""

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
    def held_out(self) -> Examples:
        assert self.dataset.held_out is not None
        return self.dataset.held_out

    @property
    def name(self) -> str:
        return self.assignment.id

    @cached_property
    def arrays(self) -> list[_Hashed]:
        """A raw table has none, as its columns can be told apart only by their names."""

        def inputs(examples: Examples) -> list[NDArray[Any]]:
            if examples.x.dtype.names:
                return [x for x in fields(examples.x).values() if x[0].size > 1]
            # One input alone may be measured many times, so there the target counts too.
            return [examples.x if examples.x[0].size > 1 else _with_targets(examples)]

        return [
            _Hashed(pair[0][0], *(_hashes(x if x.dtype == np.uint8 else _single(x)) for x in pair))
            for pair in zip(inputs(self.held_out), inputs(self.dataset.train), strict=True)
        ]

    @cached_property
    def long_texts(self) -> tuple[set[bytes], set[bytes]]:
        """Those that are held out, and those for training."""
        held, training = (
            {text for text in _comparable(part.x) if len(text) >= _SHORTEST_TEXT}
            for part in (self.held_out, self.dataset.train)
        )
        return held, training

    @property
    def run_length(self) -> int:
        return min(_RUN, int(self.held_out.x.shape[1]))

    @cached_property
    def runs(self) -> list[set[bytes]]:
        """For a series: the ends of the held-out windows, then the runs in the two public sets."""
        ends = self.held_out.x[:, -self.run_length :].swapaxes(0, 1).reshape(self.run_length, -1)
        public = (part.steps for part in (self.dataset.train, self.dataset.validation))
        steps = [ends, *(part["values"] for part in public if part is not None)]
        return [_runs(part, self.run_length) for part in steps]

    def named_columns(self, examples: Examples) -> dict[str, NDArray[Any]]:
        """A table's inputs, and its targets if they are measurements. Other data has none."""
        if examples.x.dtype.names:
            return {name: x for name, x in fields(examples.x).items() if name in self.columns}
        if self.dataset.input_kind.name in ("text", "series") or not self.columns:
            return {}
        table = examples.x if self.assignment.classes else _with_targets(examples)
        return dict(zip(self.columns, table.reshape(len(table), -1).T, strict=False))


def leaked_examples(course: Course, handout: Handout, texts: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each leak. `texts` holds every text file under `handouts/`, by its path."""
    releases = list(_releases(course, handout))
    keepers = [release for release in releases if not release.public]
    if handout.dataset:
        yield from _shared_examples(course, releases)
    yield from _added_files(course, {name: handout.files[name] for name in handout.copied}, keepers)
    new = [release for release in keepers if release.name == handout.assignment.id]
    for other in sorted(course.releases().keys() - {handout.assignment.id}) if new else ():
        files = handout_files(course.root / "assignments" / other)
        yield from _added_files(course, {f"{other}'s {n}": c for n, c in files.items()}, new)
    # A handout whose data has changed since its release may rightly hold what is now held out.
    stale = set(course.releases()) - {release.name for release in releases}
    current = {p: t for p, t in texts.items() if p.split("/")[1].removesuffix(".zip") not in stale}
    yield from _quoted_texts(keepers, texts)
    yield from _quoted_rows(keepers, current)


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
    given, kept = giver.dataset, keeper.held_out
    parts = [part for part in (given.train, given.validation, given.practice) if part]
    ours, theirs = keeper.named_columns(kept), giver.named_columns(given.train)
    common = [n for n in ours if n in theirs and ours[n].dtype.kind == theirs[n].dtype.kind == "f"]
    if len(common) > 1:
        held, own = (_rows(keeper.named_columns(e), common) for e in (kept, keeper.dataset.train))
        shared = held & set().union(*(_rows(giver.named_columns(e), common) for e in parts))
        # Columns with few values also match between different rows.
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


def _rows(columns: Mapping[str, NDArray[Any]], names: list[str]) -> set[tuple[Any, ...]]:
    return set(zip(*(_comparable(columns[name]) for name in names), strict=True))


def _comparable(values: NDArray[Any]) -> list[Any]:
    """Texts count by their words, and numbers in single precision, with all gaps alike."""
    if values.dtype.kind in "biuf":
        return list(np.nan_to_num(_single(values), nan=np.inf).tolist())
    texts = (text if isinstance(text, bytes) else text.encode() for text in values.tolist())
    return [b" ".join(words(text)) for text in texts]


def _beyond_chance(held_out: set[Any], training: set[Any], found: set[Any]) -> int:
    """How many held-out examples are among those found, unless so few may be a coincidence.

    Columns with few values, such as age and sex, also match between different examples. The
    training examples show how often.
    """
    new = found - training
    by_chance = len(new) * len(held_out & training) / max(1, len(training))
    count = len(new & held_out)
    return count if count >= _ROWS + 3 * by_chance else 0


def _added_files(
    course: Course, files: Mapping[str, bytes], keepers: list[_Release]
) -> Iterator[str]:
    """The instructor's own files: exact copies of a source, and data that was saved again."""
    if not (files and keepers):
        return
    names = {sha256(content).hexdigest(): name for name, content in files.items()}
    sizes = set(map(len, files.values()))
    copies = set()
    for release in keepers:
        owner = data_owner(course, release.assignment)
        source = owner.folder / owner.data.source
        paths = (path for path in (source, *source.rglob("*")) if path.is_file())
        hashes = {sha256(p.read_bytes()).hexdigest() for p in paths if p.stat().st_size in sizes}
        for name in (names[d] for d in names if d in hashes or d == owner.data.sha256):
            copies.add(name)
            yield f"{name} is the data of {release.name}, which includes held-out examples."
    for name in sorted(files.keys() - copies):
        contents = list(_data_in(name, files[name]))
        for release in keepers:
            if count := sum(_count_held_out(release, data) for data in contents):
                yield f"{name} holds {count:,} of the examples that {release.name} holds out."


def _data_in(name: str, content: bytes) -> Iterator[bytes | DataTable | NDArray[Any]]:
    """The picture files, tables and arrays in a file or an archive. Other files hold none."""
    name = name.lower()
    with suppress(UsageError):
        if is_picture(Path(name)):
            yield content
        elif name.endswith((".npy", ".npz")):
            yield from load_arrays(content, Path(name)).values()
        elif name.endswith(_TABLES + _ARCHIVES):
            with TemporaryDirectory() as scratch:
                (path := Path(scratch, f"file{Path(name).suffix}")).write_bytes(content)
                if name.endswith(_TABLES):
                    yield read_table(path)
                    return
                with open_members(path) as members:
                    for member, read in members.items():
                        yield from _data_in(member.name, read())


def _count_held_out(release: _Release, data: bytes | DataTable | NDArray[Any]) -> int:
    if isinstance(data, DataTable):
        return _in_table(release, data)
    if isinstance(data, np.ndarray):
        return _in_array(release, data)
    if release.dataset.input_kind.name != "pictures":
        return 0
    # A picture file may be a copy of one of the photos that the data set was made from.
    picture = read_picture(data, release.held_out.x.shape[1:])
    return 0 if picture is None else len(_hashes(picture[None]) & release.arrays[0].held_out)


def _in_table(release: _Release, table: DataTable) -> int:
    """Columns are matched by name, and otherwise the numbers are taken in their order."""
    if release.dataset.input_kind.name == "text":
        return _in_array(release, np.concatenate([column.cells for column in table.columns]))
    held, training = map(release.named_columns, (release.held_out, release.dataset.train))
    by_name = {spelling(column.name): column for column in table.columns}
    found = {}
    for name, values in held.items():
        if column := by_name.get(spelling(name)):
            cells = column.cells if values.dtype.kind == "S" else _numbers(table, column)
            if cells is not None:
                found[name] = cells
    if len(found) > 1:
        rows = (_rows(columns, list(found)) for columns in (held, training, found))
        if count := _beyond_chance(*rows):
            return count
    numbers = [each for c in table.columns if (each := _numbers(table, c)) is not None]
    return _in_array(release, np.column_stack(numbers)) if numbers else 0


def _numbers(table: DataTable, column: TableColumn) -> NDArray[Any] | None:
    """None for words, and for dates, whose numbers depend on the table's earliest row."""
    with suppress(UsageError):
        return table.numbers(column) if column.kind == "number" else None
    return None


def _in_array(release: _Release, array: NDArray[Any]) -> int:
    """Each row is an example, which may be followed by its label. A series runs down a column."""
    if not array.ndim or not array.size:
        return 0
    if release.dataset.input_kind.name == "text":
        found = set(_comparable(array.ravel())) if array.dtype.kind in "STU" else set()
        return _beyond_chance(*release.long_texts, found)
    if array.dtype.kind not in "biuf":
        return 0
    rows = array.reshape(len(array), -1)
    if release.dataset.train.steps is not None:
        return _in_series(release, rows)
    counts = [0]
    for known in release.arrays:
        if (size := known.example.size) <= rows.shape[1]:
            x = rows[:, :size].reshape(-1, *known.example.shape)
            with suppress(UsageError):  # These numbers are not pixels.
                x = as_inputs(x, None, "", "pictures") if known.example.dtype == np.uint8 else x
                seen = _hashes(x if known.example.dtype == np.uint8 else _single(x))
                counts.append(_beyond_chance(known.held_out, known.training, seen))
    return max(counts)


def _in_series(release: _Release, rows: NDArray[Any]) -> int:
    held, training, validation = release.runs
    return _beyond_chance(held - validation, training, _runs(rows, release.run_length))


def _runs(steps: NDArray[Any], length: int) -> set[bytes]:
    """Every stretch of `length` steps, in each column by itself."""
    if len(steps) < length:
        return set()
    return _hashes(sliding_window_view(_single(steps), length, 0).reshape(-1, length))


def _single(x: NDArray[Any]) -> NDArray[Any]:
    """Numbers are compared in single precision, in which they are often saved."""
    with np.errstate(over="ignore"):
        return x.astype(np.float32) + 0  # This turns -0 into 0.


def _quoted_rows(keepers: list[_Release], texts: Mapping[str, str]) -> Iterator[str]:
    """A table's held-out rows: a few pasted into a lesson, or all in a copy of the source."""
    quoted = {place: list(_rows_of_numbers(text)) for place, text in texts.items()}
    for release in keepers:
        kept = release.held_out
        if kept.x.dtype.names and release.dataset.input_kind.name == "table":
            yield from _quoted_records(release, texts)
        if kept.x.ndim != 2:
            continue
        regression = kept.are_measurements
        table = kept.identifying_rows()
        held, width = set(map(tuple, table.tolist())), table.shape[1]
        for place, rows in quoted.items():
            found = held & {row if regression else row[:width] for row in rows}
            if len(found) >= max(_ROWS, 0 if place.endswith(".ipynb") else len(held)):
                yield f"{place} holds {len(found):,} of the rows that {release.name} holds out."


def _quoted_records(release: _Release, texts: Mapping[str, str]) -> Iterator[str]:
    """Lines of a lesson that hold every word and number of a raw table's held-out row."""

    def tokens(text: str) -> frozenset[str]:
        found = re.findall(r"\d+(?:\.\d+)?|[^\W\d]+", text)
        return frozenset(number_text(float(t)) if t[0].isdecimal() else t for t in found)

    rows = {
        tokens(" ".join(c.decode() if isinstance(c, bytes) else number_text(c) for c in row))
        for row in release.held_out.x.tolist()
    }
    for place in (place for place in texts if place.endswith(".ipynb")):
        everything, lines = tokens(texts[place]), set(map(tokens, texts[place].splitlines()))
        possible = [row for row in rows if len(row) > _ROWS and row <= everything]
        if (count := sum(any(row <= line for row in possible) for line in lines)) >= _ROWS:
            yield f"{place} holds {count:,} of the rows that {release.name} holds out."


def _quoted_texts(keepers: list[_Release], texts: Mapping[str, str]) -> Iterator[str]:
    """Held-out texts that were pasted into a lesson as examples."""
    notebooks = {p: " ".join(t.split()).encode() for p, t in texts.items() if p.endswith(".ipynb")}
    for release in keepers:
        kept = release.held_out
        if kept.x.dtype.kind != "S":
            continue
        held = {text for text in kept.x.tolist() if len(text) >= _SHORTEST_TEXT}
        for place, notebook in notebooks.items():
            if (count := sum(text in notebook for text in held)) >= _ROWS:
                yield f"{place} holds {count:,} of the texts that {release.name} holds out."


def _rows_of_numbers(text: str) -> Iterator[tuple[float, ...]]:
    """The numbers at the start of each line that has two or more."""
    for line in text.splitlines():
        cells = takewhile(_NUMBER.fullmatch, re.findall(r"[^\s,;|()\[\]]+", line))
        if len(row := tuple(map(float, cells))) > 1:
            yield row
