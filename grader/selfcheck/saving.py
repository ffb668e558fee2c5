"""The file that is handed in: writing it without losing a better one, and saying what it holds."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from grader.base.files import write_atomically
from grader.base.i18n import Message
from grader.scoring.result import Result
from grader.scoring.wording import figure
from grader.selfcheck.session import Session, is_model, weights_of
from grader.tasks import METRICS


@contextmanager
def saved_aside(model: Any) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        model.save(path := Path(scratch, "model.keras"))
        yield path


@dataclass(frozen=True)
class HandIn:
    path: Path
    session: Session
    judge: Callable[[Path], Result]

    def objections(self, model: Any) -> list[Message]:
        """Why `model` is not something to hand in, if it is not."""
        if not is_model(model):
            problem = Message(
                "This is a `{kind}`, and not a Keras model. Note that `model.fit(...)` returns a "
                "history, so do not assign its result to `model`.",
                {"kind": type(model).__name__},
            )
            return [problem]
        if not self.session.is_demo(model):
            return []
        problem = Message(
            "Nothing was saved, because `{name}` is the lesson's demonstration, and not a model "
            "of yours.",
            {"name": self._name(model)},
        )
        return [problem, *self._what_to_save()]

    def save(self, model: Any, replace: bool) -> list[Message]:
        """A worse model takes the file only with `replace`, and the better is then kept aside."""
        name, file = self._name(model), self.path.name
        with saved_aside(model) as candidate:
            new, content = self.judge(candidate), candidate.read_bytes()
        said = []
        if self.path.exists() and _rank(old := self.judge(self.path)) > _rank(new):
            if not replace:
                kept = Message(
                    "{file} still holds your earlier model ({old}), because `{name}` does worse "
                    "({new}). To hand in `{name}` all the same, run "
                    "`lab.save({name}, replace=True)`.",
                    {
                        "file": file,
                        "old": _described(old),
                        "name": name,
                        "new": _described(new),
                    },
                )
                return [kept, *self._newer(model)]
            best = self.path.with_stem(f"{self.path.stem}-best")
            if not best.exists() or _rank(old) > _rank(self.judge(best)):
                shutil.copy(self.path, best)
            said.append(Message("Your best model so far is kept as {file}.", {"file": best.name}))
        write_atomically(self.path, content)
        saved = Message(
            "Saved `{name}` ({standing}) as {path}. It has {parameters:,} parameters, in these "
            "layers: {layers}.",
            {
                "name": name,
                "standing": _described(new),
                "path": str(self.path),
                "parameters": model.count_params() if model.built else 0,
                "layers": ", ".join(type(layer).__name__ for layer in model.layers),
            },
        )
        said += [finding.message for finding in new.findings if finding.code == "own-code"]
        return [saved, *said, *self._newer(model)]

    def notes(self, path: Path) -> list[Message]:
        """What to know before trusting a check of the file at `path`."""
        import keras

        models = self.session.models()
        if "model" not in models or path.resolve() != self.path:
            return []
        try:
            saved = weights_of(keras.saving.load_model(path, compile=False))
        except Exception:  # The check itself says what is wrong with a file that does not load.
            return []
        if saved != weights_of(models["model"]):
            stale = Message(
                "{file} does not hold the present `model`, and this check is about the file. To "
                "hand in `model`, run the cell that saves it.",
                {"file": path.name},
            )
            return [stale]
        if self.session.is_demo(models["model"]):
            demo = Message(
                "{file} holds the lesson's demonstration, and not a model of yours.",
                {"file": path.name},
            )
            return [demo, *self._what_to_save()]
        return []

    def _name(self, model: Any) -> str:
        return self.session.name_of(model) or str(model.name)

    def _what_to_save(self) -> list[Message]:
        advice = self.session.own_models() or self.session.how_to_define("model")
        return [advice] if advice else []

    def _newer(self, model: Any) -> list[Message]:
        return [
            Message(
                "You made `{other}` after `{name}`. If that is the one to hand in, run "
                "`model = {other}`, and save again.",
                {"other": other, "name": self._name(model)},
            )
            for other in self.session.newer_than(model)
        ]


def _rank(result: Result) -> tuple[bool, float, float]:
    """Passing comes first, then the points, then the value of the rubric's first metric."""
    metric, value = _headline(result) or ("", 0)
    if metric and not METRICS[metric].higher_is_better:
        value = -value
    passes = all(check.met or check.pending for check in result.checks if check.required)
    return bool(result.checks) and passes, _points(result) if result.checks else -1, value


def _points(result: Result) -> float:
    """A model has no score while a person has to judge one of its checks, but it has points."""
    return round(sum(check.points for check in result.checks), 2)


def _headline(result: Result) -> tuple[str, float] | None:
    measured = ((c.metric, c.value) for c in result.checks if c.metric and c.value is not None)
    return next(measured, None)


def _described(result: Result) -> Message:
    if not result.checks:
        return Message("the self-check cannot run it")
    points = Message("{score:g} pt", {"score": _points(result)})
    if not (headline := _headline(result)):
        return points
    return Message(
        "{points}; {metric}: {value}",
        {"points": points, "metric": METRICS[headline[0]].label, "value": figure(*headline)},
    )
