"""The files under one assignment's `reports/` folder."""

import json
import shutil
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from grader.base.files import write_atomically
from grader.base.forks import run_in_forks
from grader.data.dataset import Dataset
from grader.gradebook.standing import Standing
from grader.integrity.copies import Pair
from grader.report.attention import name_identical_files, topics
from grader.report.figures import Figures
from grader.report.leaderboard import leaderboard_page, pseudonym
from grader.report.names import STUDENTS, Names
from grader.report.overview import FileCounts, Row, overview_page
from grader.report.records import grades_table, result_json
from grader.report.student import student_page
from grader.spec import Assignment
from grader.tables.rows import write_csv

_SOURCES = ".sources"
_CLASS_FILES = ("grades.csv", "similarity.csv", "index.html")
_BATCH = 100
"""Fewer reports than this are not worth another process."""
_to_json = json.JSONEncoder(allow_nan=False, check_circular=False).encode


class Reports:
    """Safe to call from several threads. The secret `salt` keys a leaderboard's pseudonyms."""

    def __init__(
        self, folder: Path, assignment: Assignment, dataset: Dataset | None, salt: bytes = b""
    ) -> None:
        self._folder, self._students = folder, folder / STUDENTS
        self._assignment = assignment
        self._figures = Figures(dataset, assignment.data.public) if dataset else None
        self._names = Names(folder)
        self._salt = salt if assignment.leaderboard and assignment.has_model else b""

    def page(self, standing: Standing) -> str:
        return self._page(standing).encode(errors="replace").decode()

    def write_student(self, standing: Standing) -> None:
        record = {"assignment": self._assignment.id}
        record |= result_json(standing, self._assignment.language)
        name = self._names.of(standing.student.id)
        _write(self._students / f"{name}.html", self._page(standing))
        _write(self._students / f"{name}.json", _to_json(record) + "\n")

    def write_students(self, standings: Sequence[Standing]) -> None:
        def write(batch: Sequence[Standing]) -> None:
            for standing in batch:
                self.write_student(standing)

        for standing in standings:  # The processes could not agree on the names among themselves.
            self._names.of(standing.student.id)
        starts = range(0, len(standings), _BATCH)
        run_in_forks([partial(write, standings[start : start + _BATCH]) for start in starts])

    def write_class(
        self,
        standings: Sequence[Standing],
        notes: Sequence[str],
        pairs: Sequence[Pair],
        questions: Sequence[Sequence[str]] = (),
        files: FileCounts | None = None,
        set_aside: Sequence[str] = (),
        dismissed: Container[str] = (),
    ) -> None:
        """Each of `questions` is its text, followed by lines that tell how to answer."""
        assignment, folder = self._assignment, self._folder
        header, lines = grades_table(assignment, standings)
        write_csv(folder / "grades.csv", header, lines)
        pairs = name_identical_files(pairs, standings)
        write_csv(
            folder / "similarity.csv",
            ["student_a", "student_b", "similarity", "evidence"],
            [[p.student_a, p.student_b, round(p.similarity, 4), p.evidence] for p in pairs],
        )
        rows = {
            s.student.id: Row(s, self._link(s), self._pseudonym(s), line)
            for s, line in zip(standings, lines, strict=True)
        }
        found = topics(assignment.id, standings, notes, pairs, dismissed)
        overview = overview_page(assignment, rows, found, questions, files, set_aside)
        _write(folder / "index.html", overview)
        if self._salt:
            _write(folder / "leaderboard.html", leaderboard_page(assignment, standings, self._salt))
        else:
            (folder / "leaderboard.html").unlink(missing_ok=True)

    def sources(self) -> list[str]:
        """Return what `note_sources` was last given, or nothing if a file of the class is gone."""
        if not all((self._folder / name).exists() for name in (*_CLASS_FILES, _SOURCES)):
            return []
        return (self._folder / _SOURCES).read_text("ascii", "replace").split()

    def note_sources(self, hashes: Sequence[str]) -> None:
        """Record what the reports were written from, so that a later command can tell their age."""
        _write(self._folder / _SOURCES, "\n".join(hashes))

    def _page(self, standing: Standing) -> str:
        return student_page(standing, self._assignment, self._figures, self._pseudonym(standing))

    def _link(self, standing: Standing) -> str:
        return f"{STUDENTS}/{quote(self._names.of(standing.student.id))}.html"

    def _pseudonym(self, standing: Standing) -> str | None:
        return pseudonym(self._salt, self._assignment, standing.student.id) if self._salt else None


def remove_class(folder: Path) -> None:
    """Delete an assignment's reports, and their folder unless it holds something else."""
    shutil.rmtree(folder / STUDENTS, ignore_errors=True)
    for name in (*_CLASS_FILES, "leaderboard.html", _SOURCES):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _write(path: Path, text: str) -> None:
    """A file that would not change is left alone, so its date says when the result last did."""
    content = text.encode(errors="replace")
    with suppress(FileNotFoundError):
        if path.stat().st_size == len(content) and path.read_bytes() == content:
            return
    write_atomically(path, content)
