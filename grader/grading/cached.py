"""A model that answers from the gradebook, and starts a worker only for a new question."""

from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from grader.errors import Refusal, WorkerError
from grader.gradebook import Store, StoredModel
from grader.inference.workers import Job
from grader.model import Inputs, Model, Summary


class Session(Model, Protocol):
    @property
    def fingerprint(self) -> bytes: ...


class Pool(Protocol):
    """Local workers, or a cluster."""

    @property
    def jobs(self) -> int: ...

    def open(self, job: Job) -> AbstractContextManager[Session]: ...


class CachedModel(ExitStack):
    """Use it in a `with` block: leaving the block ends the worker and stores what it said.

    `worker` is None where the file is not at hand. Answers from another setup then serve, as
    they are the best there is.
    """

    def __init__(self, store: Store, setup: str, worker: tuple[Pool, Job] | None) -> None:
        super().__init__()
        self._store = store
        self._setup = setup
        self._worker = worker
        self._session: Session | None = None
        self._fresh: dict[str, NDArray[np.float32]] = {}
        self._refusal: Refusal | None = None
        self.callback(self._save)

    @property
    def summary(self) -> Summary:
        return self._stored.summary() if self._stored else self._open().summary

    def predict(self, inputs: Inputs) -> NDArray[np.float32]:
        if inputs.key in self._fresh:
            return self._fresh[inputs.key]
        if self._stored and (flat := self._store.outputs(inputs.key)) is not None:
            return flat.reshape(-1, *self.summary.output_shape)
        self._fresh[inputs.key] = self._open().predict(inputs)
        return self._fresh[inputs.key]

    @property
    def outdated(self) -> bool:
        """Whether its answers come from another setup."""
        return self._stored is not None and self._stored.setup != self._setup

    def remember(self, refusal: Refusal) -> None:
        """Store this in place of anything the model said."""
        self._refusal, self._fresh = refusal, {}

    def answers_freely(self, inputs: Inputs) -> bool:
        """Whether asking this starts no worker."""
        return self._session is not None or self._store.outputs(inputs.key) is not None

    @cached_property
    def _stored(self) -> StoredModel | None:
        stored = self._store.opened()
        return stored if stored and (stored.setup == self._setup or not self._worker) else None

    def _open(self) -> Session:
        if self._session is None:
            if self._worker is None:
                raise WorkerError(
                    "The stored predictions do not cover the present rubric and data. "
                    "Run `grader check` on this student's file again."
                )
            pool, job = self._worker
            try:
                self._session = self.enter_context(pool.open(job))
            except Refusal as refusal:
                self.remember(refusal)
                raise
        return self._session

    def _save(self) -> None:
        with self._store.database.transaction():
            if self._refusal:
                self._store.save_opened(StoredModel.refused(self._setup, self._refusal), b"")
            elif self._session and not self._stored:
                opened = StoredModel(self._setup, self._session.summary)
                self._store.save_opened(opened, self._session.fingerprint)
            self._store.save_outputs(self._fresh)
