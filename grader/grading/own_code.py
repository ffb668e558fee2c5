"""Running a model with the code that its author handed in beside it.

The worker describes the file before it is sent any code. From then on it is believed in nothing but
shapes and predictions, and its words are shown only while it has seen no example.
"""

import hashlib
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import decode_source
from math import prod
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Self

import numpy as np
from pydantic import Field, TypeAdapter

from grader.base.errors import Refusal, WorkerError
from grader.base.i18n import Message
from grader.base.model import (
    Arrays,
    Inputs,
    Summary,
    count_examples,
    unpack_outputs,
)
from grader.engines import PREDICT_BATCH
from grader.exercises.answers import read_notebook
from grader.exercises.values import pack
from grader.intake import Intake
from grader.intake.gather import SetAside
from grader.intake.submission import Submission
from grader.modelfile import refusals
from grader.workers.code_session import CodeJob, Stopped
from grader.workers.pool import RunningCode, Workers
from grader.workers.protocol import Header, Job, Payload, out_of_memory, out_of_time
from grader.workers.session import message_in, raise_if_failed, summary_in

CODE_FILES = ("notebook", "script")
_CHUNK_BYTES = 32 << 20
_Shape = Annotated[tuple[Annotated[int, Field(ge=0, lt=1 << 31)], ...], Field(max_length=8)]


@dataclass(frozen=True)
class Code:
    """The code cells of the notebooks and scripts that came with a model."""

    hash: str
    sources: Mapping[str, list[str]] | None = None
    """None where only the predictions that it once gave are at hand."""


class CodeFinder:
    """Goes through the download a second time, and only once a model has needed code."""

    def __init__(
        self, gather: Callable[..., Intake], scratch: Path, assignments: Iterable[str]
    ) -> None:
        """`gather` is `collect`, with all its arguments but `scratch` and `documents`."""
        self._gather, self._scratch = gather, scratch
        self._documents = dict.fromkeys(assignments, CODE_FILES)
        self._lock = threading.Lock()
        self._owners: set[str] = set()

    def beside(self, model: Submission, assignment: str) -> Code | None:
        with self._lock:
            theirs = self._by_student[model.student.id]
            self._owners.add(model.student.id)
        return _code_for(model, [s for s in theirs if s.assignment in (None, assignment)])

    def used_among(self, set_aside: Iterable[SetAside]) -> list[SetAside]:
        """Those of the files, set aside on the first pass, that a model has since needed."""
        theirs = [file for file in set_aside if file.student in self._owners]
        unwanted = {file.file for file in self._intake.set_aside} if theirs else set()
        return [file for file in theirs if file.file not in unwanted]

    @cached_property
    def _intake(self) -> Intake:
        return self._gather(scratch=Path(mkdtemp(dir=self._scratch)), documents=self._documents)

    @cached_property
    def _by_student(self) -> dict[str, list[Submission]]:
        found = defaultdict(list)
        for submission in self._intake.submissions:
            if submission.part in CODE_FILES:
                found[submission.student.id].append(submission)
        return found


def _code_for(model: Submission, theirs: list[Submission]) -> Code | None:
    """Take the files from the model's own upload, or else from the student's other uploads."""
    upload = model.submitted, model.receipt
    sources: dict[str, list[str]] = {}
    for other in [s for s in theirs if (s.submitted, s.receipt) == upload] or theirs:
        for part in other.parts.values():
            with suppress(Refusal, SyntaxError, ValueError):  # A damaged file defines nothing.
                if part.file and not part.refusal:
                    name = part.name if part.name not in sources else f"{len(sources)}/{part.name}"
                    sources[name] = _cells(other.part, part.file.path.read_bytes())
    digest = hashlib.sha256(json.dumps(sources, sort_keys=True).encode())
    return Code(digest.hexdigest(), sources) if sources else None


def _cells(role: str, content: bytes) -> list[str]:
    if role == "script":
        return [decode_source(content)]
    return [cell["source"] for cell in read_notebook(content) if cell["cell_type"] == "code"]


@dataclass(frozen=True)
class OwnCodeWorkers:
    """Opens a model as `Workers` do, but with its author's code."""

    pool: Workers
    code: Code
    file_hash: str
    private: Path | None
    """A file of the course, which a worker must fail to read before it is given the code."""

    def open(self, job: Job) -> "OwnCodeSession":
        return OwnCodeSession(self, job)


class OwnCodeSession(ExitStack):
    """Raises `Refusal`, `WorkerError`, or `Unconfined` where no code may be run."""

    def __init__(self, workers: OwnCodeWorkers, job: Job) -> None:
        super().__init__()
        self._workers, self._job = workers, job
        self._worker: RunningCode | None = None
        try:
            self.summary, self.fingerprint = self._start()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def predict(self, inputs: Inputs) -> Arrays:
        arrays, specs = inputs.load(), self.summary.outputs
        count, row = count_examples(arrays), 4 * sum(prod(spec.shape) for spec in specs)
        if count * row > self._job.limits.memory_mb << 20:
            raise out_of_memory(self._job.limits)
        if self._worker is None:
            self._start()
        widest = max(row, sum(array[:1].nbytes for array in arrays.values()), 1)
        step = max(1, _CHUNK_BYTES // widest // PREDICT_BATCH) * PREDICT_BATCH
        pieces = [unpack_outputs(specs, b"")]
        for start in range(0, count, step):
            tree, payload = pack({k: x[start : start + step] for k, x in arrays.items()}, repr)
            _, packed = self._ask({"model": "predict", "inputs": tree}, payload)
            if len(packed) != row * min(step, count - start):
                raise _stopped()
            pieces.append(unpack_outputs(specs, packed))
        # Reports show the answers to public examples, so these never come from a worker that could
        # have remembered any others.
        if not inputs.is_public:
            self._worker = None
            self.close()
        return {s.name: np.concatenate([piece[s.name] for piece in pieces]) for s in specs}

    def _start(self) -> tuple[Summary, bytes]:
        workers, job = self._workers, self._job
        key = hashlib.sha256(f"{workers.file_hash} {job.custom_layers}".encode()).hexdigest()
        code_job = CodeJob(
            job.limits, key, lambda: _files(job), workers.private, workers.pool.trust_code
        )
        self._worker = self.enter_context(workers.pool.open_code(code_job))
        request = job.to_json()
        request["paths"] = [path and name for name, path in zip(_NAMES, job.paths, strict=True)]
        reply, fingerprint = self._ask({"model": "read", "job": request}, b"")
        raise_if_failed(reply)
        summary = summary_in(reply)

        reply, _ = self._ask({"model": "build"}, json.dumps(workers.code.sources).encode())
        try:
            if "problem" in reply:
                raise Refusal("review", "own-code", message_in(reply["problem"]))
            return _with_shapes(summary, reply), bytes(fingerprint)
        except (ValueError, LookupError):
            raise _stopped() from None

    def _ask(self, request: Header, payload: Payload) -> tuple[Header, bytearray]:
        assert self._worker
        limits = self._job.limits
        try:
            return self._worker.ask(request, payload, limits.cpu_seconds / 2)
        except Stopped as stopped:
            if stopped.cause == "lost":
                raise WorkerError("The cluster lost the worker that ran this model.") from None
            passed = {"time": out_of_time(limits), "memory": out_of_memory(limits)}
            raise passed.get(stopped.cause) or _stopped() from None


_NAMES = ("handed-in/model", "handed-in/architecture", "handed-in/layers.py")


def _files(job: Job) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for name, path in zip(_NAMES, job.paths, strict=True):
        if path and path.is_dir():
            members = (p for p in path.rglob("*") if p.is_file() and not p.is_symlink())
            files |= {f"{name}/{p.relative_to(path).as_posix()}": p.read_bytes() for p in members}
        elif path:
            files[name] = path.read_bytes()
    return files


def _with_shapes(summary: Summary, reply: Header) -> Summary:
    """Fill in the shapes that only running the code can tell. The file decides all the rest."""
    shapes = TypeAdapter(list[_Shape]).validate_python
    outputs = tuple(
        replace(spec, shape=spec.shape or shape)
        for spec, shape in zip(summary.outputs, shapes(reply["outputs"]), strict=True)
    )
    layers = tuple(
        replace(layer, output_shape=layer.output_shape or shape)
        for layer, shape in zip(summary.layers, shapes(reply["layers"]), strict=True)
    )
    return replace(summary, outputs=outputs, output_shape=outputs[0].shape, layers=layers)


def _stopped() -> Refusal:
    return refusals.own_code(
        Message("It failed on the assignment's examples. `lab.check()` tries it in your notebook.")
    )


def unconfined_advice(cause: object) -> str:
    return (
        f"This model needs its author's code, which was not run because it cannot be confined "
        f"here: {cause}. Check the files again in WSL or on a Linux machine (5.13 or later, with "
        f"Landlock), with --cluster and workers on Linux, or with --trust-code, which gives the "
        f"code your own access to files and the network."
    )
