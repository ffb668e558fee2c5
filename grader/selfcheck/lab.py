"""`lab` in a notebook: the assignment's preprocessing, saving, and the self-check."""

import io
import json
import secrets
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from grader.base.errors import Refusal, UsageError
from grader.base.i18n import Language, Message
from grader.base.model import ModelFile
from grader.base.zips import read_zip
from grader.data.dataset import Dataset, Examples
from grader.diagnosis import assess
from grader.exercises.suite import PUBLIC
from grader.modelfile.refusals import NEEDS_CODE
from grader.scoring.exam import Exam
from grader.scoring.result import Finding, Result
from grader.scoring.score import refused
from grader.selfcheck.exercises import Exercises
from grader.selfcheck.predictions import table_verdict, write_table
from grader.selfcheck.saving import HandIn, saved_aside
from grader.selfcheck.session import Outline, Session, is_model
from grader.selfcheck.verdict import paragraph, verdict_lines
from grader.spec import Assignment

SPEC, DATA, LAYERS, OUTLINE = "assignment.json", "public.npz", "layers.py", "outline.json"


class Lab:
    def __init__(self, kit: str | Path, language: Language = "en") -> None:
        self._language = language
        members = read_zip(Path(kit).read_bytes())
        self._assignment = Assignment.model_validate_json(members[SPEC])
        self._layers = members.get(LAYERS)
        self._folder = Path(kit).resolve().parent
        self._exercises = (
            Exercises(Path(kit).resolve(), members, language) if PUBLIC in members else None
        )
        self._session = Session(Outline(**json.loads(members[OUTLINE])), language)
        file = self._folder / f"{self._assignment.id}.keras"
        self._table = file.with_suffix(".csv")
        self._hand_in = HandIn(file, self._session, self.result)
        self._data = members.get(DATA)

    @cached_property
    def _dataset(self) -> Dataset:
        if self._data is None:
            raise UsageError("This assignment has no data of its own, and takes no model.")
        arrays = np.load(io.BytesIO(self._data))
        train, validation = (
            Examples(arrays[f"{split}.x"], arrays[f"{split}.y"], arrays.get(f"{split}.steps"))
            for split in ("train", "validation")
        )
        steps, kind = self._assignment.preprocessing, self._assignment.data.inputs
        return Dataset(steps, train, validation, held_out=None, digest="public", declared_kind=kind)

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of their numbers."""
        return list(self._assignment.classes)

    def prepare(self, x: ArrayLike) -> NDArray[np.float32]:
        """A batch of examples as they come in the data files, prepared as the grader does it."""
        return self._dataset.inputs(self._dataset.input_kind.from_student(x))

    def prepare_targets(self, y: ArrayLike) -> NDArray[Any]:
        """What the model should answer for these labels."""
        return self._dataset.targets(np.asarray(y))

    def restore_targets(self, outputs: ArrayLike) -> NDArray[Any]:
        """A regression's outputs, back in the units of the data."""
        return self._dataset.unscaled_targets(np.asarray(outputs))

    def seed(self, chosen: int | None = None) -> int:
        """This student's seed: `chosen`, or else the one used here before, or else a new one."""
        path, here, remembered = self._folder / ".seed", str(self._folder), None
        with suppress(OSError, ValueError):
            # A classmate who copies the folder must not train the very same model.
            remembered = json.loads(path.read_bytes()).get(here)
        seed = int(next(s for s in (chosen, remembered, secrets.randbits(31)) if s is not None))
        with suppress(OSError):
            path.write_text(json.dumps({here: seed}))
        return seed

    def save(self, model: Any, replace: bool = False) -> None:
        """Write the file to hand in, unless it holds a better model and `replace` is false."""
        if objections := self._hand_in.objections(model):
            self._say(objections)
            return
        self._say(self._hand_in.save(model, replace))
        _download(self._hand_in.path)

    def save_predictions(self, ids: ArrayLike, answers: ArrayLike) -> None:
        """Write the table to hand in: classes, probabilities, or numbers in the data's units."""
        write_table(self._table, np.asarray(ids), np.asarray(answers), self.classes)
        self.download(self._table)

    def download(self, path: str | Path) -> None:
        """Say where a file is, and on Colab send it to the browser."""
        _download(Path(path))
        print(Path(path).resolve())

    def check(self, path: Any = None) -> None:
        """Print what the grader makes of a model or its file; by default, the file to hand in.

        Given the name of an exercise, this runs that exercise's public tests.
        """
        if self._exercises and isinstance(path, str) and self._exercises.is_meant_by(path):
            self._exercises.check(path, sys._getframe(1).f_globals)
            return
        if (spec := self._assignment).takes_table:
            examples, targets = int(spec.data.held_out), self._dataset.train.y[0].size
            file = Path(path) if isinstance(path, str | Path) else self._table
            self._say([table_verdict(file, spec, examples, targets)])
            return
        if path is None or isinstance(path, str | Path):
            file = Path(path or self._hand_in.path)
            notes, result = self._hand_in.notes(file), self.result(file)
        elif is_model(path):
            notes = [Message("This checks the model in memory. `lab.save` writes it to the file.")]
            with saved_aside(path) as file:
                result = self.result(file)
        else:
            self._say(self._hand_in.objections(path))
            return
        self._say(notes, "! ")
        for line in verdict_lines(result, len(spec.checks), self._language, final=spec.data.public):
            print(line)

    def result(self, path: str | Path) -> Result:
        from grader.engines.loaded import LoadedModel

        assignment, dataset, file = self._assignment, self._dataset, ModelFile(Path(path))
        try:
            if not file.path.exists():
                message = Message(
                    "There is no file {name} yet. Run the cell that saves your model.",
                    {"name": str(path)},
                )
                raise Refusal("invalid", "no-file", message)
            with TemporaryDirectory() as scratch:
                layers = None
                if self._layers is not None:
                    layers = Path(scratch, LAYERS)
                    layers.write_bytes(self._layers)
                try:
                    model = LoadedModel(file, assignment.limits, dataset.offered, layers)
                except Refusal as refusal:
                    if assignment.own_code and refusal.code in NEEDS_CODE:
                        return self._with_own_code(file, layers)
                    raise
                return assess(model, Exam(assignment, dataset))
        except Refusal as refusal:
            return refused(refusal, assignment)

    def _with_own_code(self, file: ModelFile, layers: Path | None) -> Result:
        """The model is rebuilt from its file and from the code's text, as the grader will do it."""
        from grader.exercises.own_model import OwnModel

        model = OwnModel(file, self._assignment.limits, self._dataset.offered, layers)
        model.build(self._session.sources(self._folder), latest=True)
        result = assess(model, Exam(self._assignment, self._dataset))
        message = Message(
            "Your model runs your own code ({names}), which is not in its file. Hand in your "
            "notebook beside it, and any `.py` file that holds this code. They must define each "
            "of these, and each variable that they use, in one way only.",
            {"names": ", ".join(f"`{name}`" for name in model.summary.own_code)},
        )
        return replace(result, findings=(Finding("own-code", message, "note"), *result.findings))

    def _say(self, messages: Iterable[Message], mark: str = "") -> None:
        for message in messages:
            print(paragraph(message, self._language, mark), end="\n\n")


def _download(path: Path) -> None:
    if "google.colab" in sys.modules:
        import_module("google.colab.files").download(str(path))
