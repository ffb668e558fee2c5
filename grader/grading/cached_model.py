"""A model that answers from the gradebook where it can, and from a worker where it must."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property

from grader.base.errors import (
    MissingPredictions,
    OutdatedPredictions,
    Refusal,
)
from grader.base.model import (
    CONDENSED,
    Arrays,
    ArraySpec,
    Inputs,
    Summary,
    predict_condensed,
    unpack_outputs,
)
from grader.engines import has_tensorflow
from grader.gradebook import PredictionCache, StoredModel
from grader.grading.own_code import OwnCodeWorkers
from grader.grading.tables import TableReader
from grader.workers.pool import OpenModel, Workers
from grader.workers.protocol import Job

Opener = Workers | TableReader | OwnCodeWorkers


class CachedModel(ExitStack):
    """A model that predicts from the gradebook, and starts a worker only for new inputs.

    Leaving its `with` block ends the worker and stores the new predictions. `worker` is None where
    the file is not at hand; predictions from another setup are then used, as there are no others.
    The same holds for what Keras predicted, on a machine without TensorFlow.
    """

    def __init__(
        self, cache: PredictionCache, setup: str, worker: tuple[Opener, Job] | None
    ) -> None:
        super().__init__()
        self._cache = cache
        self._setup = setup
        self._worker = worker
        self._session: OpenModel | None = None
        self._fresh: dict[str, Arrays] = {}
        self._refusal: Refusal | None = None
        self.lacked_file = False
        """Whether it was asked for predictions that only the absent file could give."""
        self.callback(self._save)

    @property
    def summary(self) -> Summary:
        return self._stored.summary() if self._stored else self._open().summary

    def predict(self, inputs: Inputs) -> Arrays:
        if inputs.key in self._fresh:
            return self._fresh[inputs.key]
        if self._stored and (packed := self._cache.outputs(inputs.key)) is not None:
            specs = (ArraySpec(CONDENSED, ()),) if inputs.condense else self.summary.outputs
            return unpack_outputs(specs, packed)
        if inputs.condense:
            self._fresh[inputs.key] = {CONDENSED: predict_condensed(self._open(), inputs)}
        else:
            self._fresh[inputs.key] = self._open().predict(inputs)
        return self._fresh[inputs.key]

    @property
    def is_stored(self) -> bool:
        return self._stored is not None

    @property
    def outdated(self) -> bool:
        """Whether its predictions come from another setup."""
        return self._stored is not None and self._stored.setup != self._setup

    def remember(self, refusal: Refusal) -> None:
        """Store this refusal in place of any predictions."""
        self._refusal, self._fresh = refusal, {}

    def can_predict_freely(self, inputs: Inputs) -> bool:
        """Whether these inputs can be predicted without starting a worker."""
        return self._session is not None or self._cache.outputs(inputs.key) is not None

    @cached_property
    def _stored(self) -> StoredModel | None:
        stored = self._cache.opened()
        if self._worker and stored and getattr(stored.outcome, "code", "") == "own-code":
            return None  # A library that the code lacked may have been installed since.
        if stored is None or stored.setup == self._setup or not self._worker:
            return stored
        by_keras = isinstance(stored.outcome, Summary) and stored.outcome.engine == "keras"
        return stored if by_keras and not has_tensorflow() else None

    def _open(self) -> OpenModel:
        if self._session is None:
            if self._worker is None:
                self.lacked_file = True
                raise (OutdatedPredictions if self.outdated else MissingPredictions)(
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
        if not (self._refusal or self._session):
            return
        with self._cache.database.transaction():
            if self._refusal:
                self._cache.save_opened(StoredModel.refused(self._setup, self._refusal), b"")
            elif self._session and not self._stored:
                opened = StoredModel(self._setup, self._session.summary)
                self._cache.save_opened(opened, self._session.fingerprint)
            self._cache.save_outputs(self._fresh)
