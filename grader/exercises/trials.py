"""Trying a notebook's exercises: its cells run in a confined worker, and the tests run here."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from grader.base.errors import WorkerError
from grader.base.i18n import Language, Message
from grader.exercises.namespace import ANY_NAME
from grader.exercises.notebook import NotebookError, Raised
from grader.exercises.plan import CodeCell, Place, Plan
from grader.exercises.suite import Suite, Test
from grader.scoring.exercise import TestResult
from grader.workers.code_session import CodeJob, Stopped, Unconfined
from grader.workers.pool import RunningCode, Workers
from grader.workers.protocol import Header

NO_CODE = Message("Your notebook has no code for this exercise.")

_MOST_RESTARTS = 12
_MOST_OVERRUNS = 2
"""After this many endless cells, the others get a tenth of the time."""
_FIGURES = re.compile(r"\b(parameters|input_shape|output_shape)\b")
"""What Keras works out for a summary. The rest only repeats what the student wrote."""
_LARGEST_CLAIM = 4 << 20
_Claims = dict[bytes, tuple[Header, bytes]]
"""Requests that ask a worker to confirm a summary, by their hashes."""


@dataclass(frozen=True)
class Explanation:
    """What the worker says lies behind a failure. It can make an item wait, but earns nothing."""

    errors: tuple[Raised, ...] = ()
    needs_training: int | None = None
    """The cell that may have gone another way after real training."""
    tests_outcome: bool = False


_EXPLANATION = TypeAdapter(Explanation)


@dataclass
class Trial:
    """One exercise's tests, run at one place in the notebook."""

    place: Place
    results: dict[Test, TestResult] = field(default_factory=dict)
    causes: dict[Test, str] = field(default_factory=dict)
    """Why tests failed, hidden ones included. This is for `verify`, and is never stored."""
    explanation: Explanation = Explanation()
    lacks: Raised | None = None
    """A test's call that failed for want of something on this machine."""
    exposed: bool = False
    """Whether the code had seen a hidden test's inputs before it gave any of this text."""
    slow: bool = False
    done: bool = False
    contested: bool = False
    """Whether a later place does as well in the public tests, and worse in the hidden ones."""
    claims: _Claims = field(default_factory=dict)
    """The summaries whose figures the passed tests rest on."""
    is_confirmed: bool = True

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(result.name for result in self.results.values() if not result.passed)

    @property
    def passed(self) -> int:
        return sum(result.passed for result in self.results.values())

    @property
    def passed_in_public(self) -> int:
        return sum(result.passed and not result.hidden for result in self.results.values())

    @property
    def points(self) -> float:
        return sum(result.points for result in self.results.values() if result.passed)

    @property
    def needs_clean_run(self) -> bool:
        failed = [result for result in self.results.values() if not result.passed]
        return self.exposed and any(self.explanation.errors or not f.hidden for f in failed)


class Tester:
    """Runs one assignment's tests on notebooks. Any number of threads may use it."""

    def __init__(
        self, workers: Workers | None, job: CodeJob, suite: Suite, language: Language = "en"
    ) -> None:
        self.workers, self.job, self.suite, self.language = workers, job, suite, language
        self.unconfined: str | None = None
        """Why workers cannot be confined here. Once that is known, no other is started."""
        self._confirmed: dict[bytes, bool] = {}

    def open(self) -> AbstractContextManager[RunningCode]:
        if self.unconfined:
            raise Unconfined(self.unconfined)
        if self.workers is None:
            raise WorkerError("The tests have changed. Run `grader check -a` with its id.")
        return self.workers.open_code(self.job)

    def trials(self, plan: Plan, names: Collection[str]) -> dict[str, Trial]:
        """Test each exercise, and keep what a hidden test gave the code out of every message."""
        stops = _Stops()
        trials = _Run(self, plan, names, stops, hidden=True).best()
        stops = _Stops({s: cause for s, cause in stops.causes.items() if s not in stops.exposed})
        if tainted := [name for name, trial in trials.items() if trial.needs_clean_run]:
            only = replace(plan, places=plan.places | {n: (trials[n].place,) for n in tainted})
            for name, clean in _Run(self, only, tainted, stops, hidden=False).best().items():
                first = trials[name]
                results = first.results | clean.results
                first.claims |= clean.claims
                trials[name] = replace(first, results=results, explanation=clean.explanation)
        self._confirm(trials.values())
        return trials

    def _confirm(self, trials: Collection[Trial]) -> None:
        """Have a new worker check the summaries on which tests have passed."""
        new = {k: c for t in trials for k, c in t.claims.items() if k not in self._confirmed}
        if new:
            with suppress(Stopped), self.open() as worker:
                for key, (request, payload) in new.items():
                    reply, _ = worker.ask(request, payload, self.job.limits.cell_seconds)
                    self._confirmed[key] = reply.get("confirmed") is True
        for trial in trials:
            trial.is_confirmed = all(map(self._confirmed.get, trial.claims))


def _claim(summary: Header, payload: bytearray, architecture: Header) -> _Claims:
    request = {"claim": summary.get("value"), "architecture": architecture.get("value")}
    whole = json.dumps(request).encode() + payload[:_LARGEST_CLAIM]
    if len(whole) > _LARGEST_CLAIM:
        return {b"": ({"claim": None}, b"")}
    return {hashlib.sha256(whole).digest(): (request, bytes(payload))}


@dataclass
class _Stops:
    """The cells and tests that have ended a worker, and are left out of the next one."""

    causes: dict[object, str] = field(default_factory=dict)
    crashes: Counter[object] = field(default_factory=Counter)
    exposed: set[object] = field(default_factory=set)
    """Those that did so after seeing a hidden test's inputs, and may have done it as a signal."""

    def add(self, step: object, cause: str) -> None:
        self.crashes[step] += cause == "crash"
        unproven = cause == "crash" and self.crashes[step] == 1  # The machine may be to blame.
        if cause != "lost" and not unproven:
            self.causes[step] = cause


class _Run:
    """Runs the cells in order, testing on the way, and starts again whenever the worker ends."""

    def __init__(
        self,
        tester: Tester,
        plan: Plan,
        names: Collection[str],
        stops: _Stops,
        hidden: bool,
    ) -> None:
        self._tester, self._plan, self._stops = tester, plan, stops
        self._limits = tester.job.limits
        self._tests = {n: [t for t in tester.suite.of(n) if hidden or not t.hidden] for n in names}
        self._trials = {name: [Trial(place) for place in plan.places[name]] for name in names}
        self._words = {ANY_NAME, *re.findall(r"\w+", "\n".join(cell.source for cell in plan.cells))}
        self._step: object = None
        self._exposed = False
        self._overruns = 0

    def best(self) -> dict[str, Trial]:
        for _ in range(_MOST_RESTARTS):
            if not self._unfinished():
                return {name: self._best_of(name) for name in self._trials}
            try:
                with self._tester.open() as worker:
                    self._run(worker)
            except Stopped as stop:
                self._stops.add(self._step, stop.cause)
                if self._exposed:
                    self._stops.exposed.add(self._step)
        raise WorkerError("The notebook keeps ending its worker. Mark its exercises by hand.")

    def _best_of(self, name: str) -> Trial:
        nothing = Trial((), {test: test.failure(NO_CODE) for test in self._tests[name]})
        trials = [trial for trial in self._trials[name] if trial.done] or [nothing]
        best = max(trials, key=lambda trial: (trial.points, trial.passed))
        last = [trial for trial in trials if trial.passed_in_public >= best.passed_in_public][-1]
        return replace(best, contested=last.passed != best.passed or last.points < best.points)

    def _unfinished(self) -> list[tuple[str, Trial]]:
        return [
            (name, trial)
            for name, trials in self._trials.items()
            if not any(t.done and t.passed_in_public == len(t.results) for t in trials)
            for trial in trials
            if not trial.done
        ]

    def _run(self, worker: RunningCode) -> None:
        self._step, self._overruns = None, 0
        self._exposed = not self._stops.exposed.isdisjoint(self._stops.causes)
        words = self._names_asked(self._plan.places)
        cells = [asdict(cell) for cell in self._plan.cells]
        spoil = self._plan.spoil
        self._ask(worker, {"step": "start", "cells": cells, "words": words, "spoil": spoil})
        for cell in self._plan.cells:
            if not (unfinished := self._unfinished()):
                return
            self._run_cell(worker, cell)
            for name, trial in unfinished:
                if trial.place[-1] == cell.number:
                    self._test(worker, name, trial)

    def _run_cell(self, worker: RunningCode, cell: CodeCell) -> None:
        self._step = cell.number
        request: Header = {"step": "run", "cell": cell.number, "train": cell.train}
        if cause := self._stops.causes.get(cell.number):
            request["lost"] = asdict(Raised.stopped(cause, cell.number))
        seconds = self._seconds(cell.train) / (10 if self._overruns >= _MOST_OVERRUNS else 1)
        reply, _ = worker.ask(request, b"", seconds)
        self._overruns += cause == "time" or reply.get("overran") is True

    def _test(self, worker: RunningCode, name: str, trial: Trial) -> None:
        self._ask(worker, {"step": "select", "cells": trial.place})
        self._explain(worker, name, trial)
        for test in self._tests[name]:
            self._run_test(worker, name, trial, test)
        trial.done = True

    def _run_test(self, worker: RunningCode, name: str, trial: Trial, test: Test) -> None:
        self._step = test, trial.place
        if test in trial.results:
            return
        if cause := self._stops.causes.get(self._step):
            trial.results[test] = test.failure(Raised.stopped(cause).message)
            trial.slow |= cause == "time"
            return
        self._exposed |= test.hidden
        claims: _Claims = {}

        def ask(request: Header, payload: bytearray) -> tuple[Header, bytearray]:
            if request["operation"] == "source":  # The worker could give any text.
                cells = (cell for cell in self._plan.cells if cell.number in trial.place)
                return {"value": "\n".join(cell.source for cell in cells)}, bytearray()
            reply, content = self._call(worker, name, trial, request, payload)
            if request["operation"] == "summary" and _FIGURES.search(test.code):
                request = request | {"operation": "architecture"}
                architecture, _ = self._call(worker, name, trial, request, payload)
                claims.update(_claim(reply, content, architecture))
            return reply, content

        outcome = test.run(ask, self._tester.language)
        if outcome.result.passed:
            trial.claims |= claims
        trial.results[test], trial.causes[test] = outcome.result, outcome.cause
        if isinstance(outcome.error, NotebookError) and (raised := outcome.error.raised):
            trial.slow |= raised.kind == "OutOfTime"
            trial.lacks = trial.lacks or (raised if raised.lacks else None)
        elif isinstance(outcome.error, ImportError):  # It is the test that lacks a library.
            trial.lacks = Raised("ImportError", lacks=("library", outcome.error.name or ""))

    def _explain(self, worker: RunningCode, name: str, trial: Trial) -> None:
        words = self._names_asked([name])
        reply = self._ask(worker, {"step": "explain", "cells": trial.place, "words": words})
        try:
            trial.explanation = _EXPLANATION.validate_python(reply)
        except ValueError:
            trial.explanation = Explanation()
        trial.exposed |= self._exposed

    def _names_asked(self, exercises: Collection[str]) -> list[str]:
        """The worker is told only those words of the tests that the notebook has already."""
        return [name for name in self._tester.suite.names_asked(exercises) if name in self._words]

    def _call(
        self, worker: RunningCode, name: str, trial: Trial, request: Header, payload: bytearray
    ) -> tuple[Header, bytearray]:
        """After one endless loop, the exercise's other tests do not each wait the full time."""
        train = name in self._plan.trained
        seconds = self._seconds(train) / (10 if trial.slow else 1)
        return worker.ask(request | {"train": train}, payload, seconds)

    def _ask(self, worker: RunningCode, request: Header) -> dict[str, Any]:
        return worker.ask(request, b"", self._limits.cell_seconds)[0]

    def _seconds(self, train: bool) -> float:
        return self._limits.cpu_seconds if train else self._limits.cell_seconds
