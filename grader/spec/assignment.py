"""The top level of `assignment.toml`."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from grader.base.errors import did_you_mean
from grader.base.i18n import Language
from grader.base.limits import Limits
from grader.base.model import Backend
from grader.spec.base import SpecTable, one_of
from grader.spec.checks import Check, GapCheck, Item, ManualCheck, MetricCheck, PracticeCheck
from grader.spec.data import Data, Preprocessing
from grader.tasks import TASKS
from grader.tasks.base import Task
from grader.tasks.pixels import PixelTask
from grader.tasks.several import SeveralOutputs

Share = Annotated[float, Field(ge=0, le=1)]

DOCUMENTS = ("notebook", "pdf", "script")
"""The parts of a submission that the course keeps, so that they can be shown for marking."""

_LOSSES = dict.fromkeys(loss for task in TASKS.values() for loss in task.losses)
GRADE_COLUMNS = ("student", "name", "status", "score", "max_score", "automatic", "file", "note")
_ONLY_WITH_A_MODEL = {"classes", "preprocessing", "outputs", "bottleneck", "hand_in", "leaderboard"}


def read_due(due: Any) -> Any:
    """A bare date means the end of that day. Text must have the year first, to be unambiguous."""
    if isinstance(due, str | int | float):
        text = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", str(due).strip().upper())
        try:
            due = datetime.fromisoformat(text) if ":" in text else date.fromisoformat(text)
        except ValueError:
            raise ValueError(
                f"`{due}` is not a date with the year first, such as 2027-03-20 or 2027-03-20T17:00"
            ) from None
    return datetime.combine(due, time(23, 59, 59)) if type(due) is date else due


def _known_zone(name: Any) -> Any:
    if isinstance(name, str):
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"no such zone. {did_you_mean(name, available_timezones())}") from None
    return name


class Deadline(SpecTable):
    due: Annotated[datetime, BeforeValidator(read_due)]
    time_zone: Annotated[ZoneInfo, BeforeValidator(_known_zone)]
    """Applies to `due`, and to the LMS's timestamps where they name no zone."""
    grace_minutes: NonNegativeFloat = 0
    penalty_per_day: Share = 0
    """The share of the earned score that each started day costs."""
    max_penalty: Share = 1


class Integrity(SpecTable):
    copies: bool = True
    trained_on_held_out: bool = False


class Titles(SpecTable):
    en: str = ""
    pt: str = ""
    it: str = ""
    id: str = ""


class Output(SpecTable):
    """One of a model's several outputs."""

    name: Annotated[str, Field(pattern=r"^\w+$")]
    task: Literal["classification", "regression", "multilabel"]
    classes: tuple[str, ...] = ()
    loss: Annotated[str, one_of(_LOSSES)] | None = None


class Assignment(SpecTable):
    id: str
    folder: Path
    title: str
    titles: Titles = Field(default=Titles(), exclude=True)
    """The title in other languages. No mark depends on it, so it is left out of a spec's hash."""
    task: Annotated[str, one_of(TASKS)] = ""
    """Left out, with `[data]`, where no model is handed in."""
    classes: tuple[str, ...] = ()
    loss: Annotated[str, one_of(_LOSSES)]
    """What `loss` means in checks and reports. Each task has a default."""
    huber_delta: PositiveFloat = 1.0
    outputs: tuple[Output, ...] = ()
    """For the task `several`."""
    bottleneck: PositiveInt | None = None
    """The most numbers that a model's narrowest point may pass on for each example."""
    hand_in: Literal["model", "predictions"] = "model"
    own_code: bool = True
    """Whether a model may run its author's layers, from a notebook or script beside it."""
    backend: Backend = "tensorflow"
    """What Keras runs on in the notebook, both for students and when exercises are tested."""
    language: Language = "en"
    leaderboard: bool = False
    data: Data = Field(default_factory=Data.model_construct)
    preprocessing: Preprocessing = Preprocessing()
    checks: Annotated[tuple[Check, ...], Field(min_length=1)]
    limits: Limits = Limits()
    deadline: Deadline | None = None
    attempts: Literal["latest", "best"] = "latest"
    """Which of a student's attempts counts. The best is the best after any late penalty."""
    integrity: Integrity = Integrity()
    weight: Annotated[NonNegativeFloat, Field(exclude=True)] = 1
    """What the score is multiplied by in the course total."""

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic would also copy the cached properties, which `update` may have made wrong."""
        copy = super().model_copy(update=update, deep=deep)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]
        return copy

    @cached_property
    def documents(self) -> tuple[str, ...]:
        """What students hand in beside any model."""
        wanted: set[str] = set()
        for check in self.items:
            work = check.work if isinstance(check, ManualCheck) else "notebook"
            wanted |= {work} if work else {"notebook", "pdf"}
        return tuple(role for role in DOCUMENTS if role in wanted)

    @property
    def has_model(self) -> bool:
        return bool(self.task)

    @cached_property
    def model_checks(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not isinstance(check, Item))

    @cached_property
    def items(self) -> tuple[Item, ...]:
        """The exercises, and what a person marks."""
        return tuple(check for check in self.checks if isinstance(check, Item))

    @property
    def wanted_files(self) -> tuple[str, ...]:
        """All that is looked for among a student's files, other than a model."""
        return (*self.documents, "table") if self.takes_table else self.documents

    @property
    def takes_table(self) -> bool:
        return self.hand_in == "predictions"

    @property
    def local_title(self) -> str:
        """The title that handouts and reports show."""
        return getattr(self.titles, self.language) or self.title

    @cached_property
    def max_score(self) -> float:
        return round(sum(check.points for check in self.checks), 2)

    @property
    def task_kind(self) -> Task:
        """The behaviour of `task`, with this assignment's settings."""
        if self.outputs:
            return SeveralOutputs(outputs={n: a.task_kind for n, a in self.by_output.items()})
        return TASKS[self.task](self.classes, self.loss, self.huber_delta)

    @property
    def by_output(self) -> dict[str, "Assignment"]:
        """Each of several outputs as an assignment. The first has the checks that name none."""

        def alone(output: Output) -> Assignment:
            first, loss = self.outputs[0].name, output.loss or TASKS[output.task].losses[0]
            checks = [c for c in self.checks if (getattr(c, "output", "") or first) == output.name]
            own: dict[str, object] = {
                "task": output.task,
                "classes": output.classes,
                "loss": loss,
                "outputs": (),
            }
            if not TASKS[output.task].scales_targets:
                own["preprocessing"] = self.preprocessing.model_copy(update={"target_scale": "raw"})
            return self.model_copy(update=own | {"checks": tuple(checks)})

        return {output.name: alone(output) for output in self.outputs}

    @property
    def metrics(self) -> tuple[str, ...]:
        """The metrics that reports show. The first is the headline."""
        if self.outputs:
            return tuple(f"{n}.{m}" for n, one in self.by_output.items() for m in one.metrics)
        return TASKS[self.task].reported if self.has_model else ()

    @model_validator(mode="after")
    def _has_what_its_checks_need(self) -> Self:
        names = [check.item.casefold() for check in self.items]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two checks are named `{name}`")
            if name in (*GRADE_COLUMNS, *self.metrics):
                raise ValueError(f"`{name}` is a column of grades.csv, so no check can be named so")
        if self.has_model or self.model_checks or "data" in self.model_fields_set:
            for key in ("task", "data"):
                if key not in self.model_fields_set:
                    raise ValueError(f"{key}: this key is required")
        elif stray := self.model_fields_set & _ONLY_WITH_A_MODEL:
            raise ValueError(f"`{min(stray)}` needs a `task` and `[data]`")
        for name, limit in vars(self.limits).items():
            if limit <= 0:
                raise ValueError(f"`limits.{name}` must be above 0")
        return self

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        if not self.has_model:
            return self
        outputs = self.by_output
        if (self.task == "several") != bool(outputs) or len(outputs) < len(self.outputs):
            raise ValueError('`task = "several"` goes with `outputs`, each with a name of its own')
        self._require_settings_of_task()
        for one in outputs.values():
            one._require_settings_of_task()
        for number, check in enumerate(self.checks, 1):
            output = getattr(check, "output", None)
            needs_one = output or (outputs and isinstance(check, MetricCheck | GapCheck))
            if needs_one and output not in outputs:
                names = " or ".join(outputs) or "left out, as there are no `outputs`"
                raise ValueError(f"check {number}: `output` must be {names}")
            if problem := (outputs[output] if output else self)._problem_with(check):
                raise ValueError(f"check {number}: {problem}")
        return self

    def _require_settings_of_task(self) -> None:
        task = TASKS[self.task]
        if task.lists_classes and not 2 <= len(set(self.classes)) == len(self.classes):
            raise ValueError("`classes` must name two or more different classes")
        if self.classes and not task.lists_classes:
            raise ValueError(f"`classes` does not apply to a {self.task}")
        if self.loss not in task.losses:
            raise ValueError(f"`loss` cannot be {self.loss} for a {self.task}")
        if self.takes_table:
            if issubclass(task, PixelTask | SeveralOutputs):
                raise ValueError(f"the answers to `task = {self.task!r}` do not fit in a table")
            if self.data.public or self.bottleneck:
                raise ValueError("`public` data and a `bottleneck` need a model to be handed in")

    def _problem_with(self, check: Check) -> str | None:
        task = TASKS[self.task]
        if isinstance(check, PracticeCheck) and not task.has_classes:
            return "`practice_accuracy` needs a classification"
        if isinstance(check, MetricCheck | GapCheck):
            metric = check.metric if isinstance(check, MetricCheck) else check.gap
            if metric not in ("loss", *task.metrics):
                return f"{metric} does not apply to a {self.task}"
        if getattr(check, "baseline", None) == "copy" and self.task != "reconstruction":
            return "the baseline `copy` applies only to a reconstruction"
        from_table = isinstance(check, MetricCheck) and check.split != "train"
        if (
            self.hand_in == "predictions"
            and check.part in ("model", "predictions")
            and not from_table
        ):
            return "a table of predictions can be judged only by a `metric` on held-out examples"
        return None
