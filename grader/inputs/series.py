"""Series: a model sees a window of steps, and forecasts the steps that follow it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from grader.base.errors import Refusal, UsageError
from grader.base.i18n import Message
from grader.base.model import Arrays, ArraySpec, Shape, records, same_layout
from grader.inputs.base import InputKind, Source, described, fit_scaler
from grader.inputs.columns import choose_columns, matrix

if TYPE_CHECKING:
    from grader.data.dataset import Dataset
    from grader.spec.data import Convention, Data, Preprocessing
    from grader.tables.columns import DataTable, TableColumn
    from grader.tasks.base import Floats, Task

_MOST_VALUES = 4_000_000
"""A set's windows hold about this many numbers at most. A longer series gives every nth window."""


@dataclass(frozen=True, eq=False)
class SeriesInputs(InputKind):
    """Each example is a window of shape (steps, columns).

    A source's `x` holds one record for each step: its `time`, its `values` with the gaps filled,
    and for each column whether it is `forecast`. `windows` cuts those up after the split.
    """

    values: NDArray[Any] | None = None
    """The training steps, one row each. Every scaler is fitted on them, column by column."""
    forecast: tuple[int, ...] = ()
    """The columns to forecast. There are none if the source came already cut into sequences."""

    name = "series"
    diagnosed = ("raw", "standard", "min-max", "max")
    telling_gain = 0.005

    def from_table(self, table: DataTable, data: Data, task: Task) -> Source:
        if data.window is None or task.name != "regression":
            raise UsageError(
                f"{table.path}: a series in a table is forecast, which needs `data.window` and "
                f'`task = "regression"`. For other tasks, use `inputs = "table"` with `data.time`.'
            )
        chosen = choose_columns(table, data)
        used = [c for c in table.columns if c in (*chosen.inputs, *chosen.labels)]
        if words := [column.name for column in used if column.kind == "text"]:
            raise UsageError(
                f"{table.path}: `{words[0]}` holds words, but a series holds numbers. List it in "
                f"`data.ignore`."
            )
        rows, times, notes = _in_time_order(table, chosen.time)
        values = matrix(table, used, rows) + 0.0
        forecast = np.array([column in chosen.labels for column in used])
        y = values[:, forecast]
        if gaps := np.count_nonzero(np.isnan(values)):
            notes.append(f"{gaps:,} empty cells repeat the step before, and are never a target.")
            for column in values.T:
                known = np.where(np.isnan(column), 0, np.arange(len(column)))
                column[:] = column[np.maximum.accumulate(known)]
        start = int(np.isnan(values).any(1).sum())  # Only gaps at the very start are left.
        x = records({"time": times, "values": values, "forecast": np.tile(forecast, (len(y), 1))})
        names = (chosen.time.name if chosen.time else "step", *(column.name for column in used))
        return Source(
            x[start:],
            y[start:],
            np.zeros(len(y) - start, bool),
            columns=names,
            notes=tuple(notes),
            rows=table.rows[rows[start:]],
            times=np.arange(len(y) - start, dtype=float),
        )

    def stored(self, x: NDArray[Any], where: object) -> NDArray[Any]:
        if x.ndim > 3:
            raise UsageError(f"{where}: each sequence must have the shape (steps, columns).")
        return super().stored(x.reshape(*x.shape[:2], -1), where)

    def fitted(self, train: NDArray[Any], steps: Preprocessing) -> SeriesInputs:
        if train.dtype.names:
            forecast = np.flatnonzero(train["forecast"][0]).tolist()
            return SeriesInputs(np.ascontiguousarray(train["values"]), tuple(forecast))
        return SeriesInputs(train.reshape(-1, train.shape[-1]))

    def scaler(self, scale: str, x: NDArray[Any], train: NDArray[Any]) -> tuple[Any, Any]:
        assert self.values is not None
        return fit_scaler(self.values, scale)

    def target_scaler(self, scale: str, train: NDArray[Any]) -> tuple[Any, Any]:
        """A target is scaled as its column is, whichever step of the horizon it belongs to."""
        if not self.forecast:
            return super().target_scaler(scale, train)
        assert self.values is not None
        horizon = train.shape[1] // len(self.forecast)
        return fit_scaler(np.tile(self.values[:, self.forecast], horizon), scale)

    def given_to(self, specs: tuple[ArraySpec, ...], shape: Shape) -> tuple[ArraySpec, ...]:
        """A forecaster with a shorter window than the spec's gets the latest steps."""
        if not specs or not self.forecast:
            return super().given_to(specs, shape)
        window, columns = shape
        own = (math.prod(specs[0].shape) // columns, columns)
        usable = len(specs) == 1 and not specs[0].is_text and same_layout(specs[0].shape, own)
        # One column may lie along any axis, but the values of several steps are not columns.
        as_columns = len(specs[0].shape) > 1 and min(specs[0].shape[-2:]) > 1
        if not usable or own[0] > window or (as_columns and specs[0].shape[-1] != columns):
            message = Message(
                "Your model takes {found}, but this assignment gives windows of {window} steps "
                "with {columns} value(s) at each. Start it with `keras.Input(shape={wanted})` and "
                "train it again.",
                {
                    "found": described(specs),
                    "window": window,
                    "columns": columns,
                    "wanted": str(shape),
                },
            )
            raise Refusal("invalid", "input-shape", message)
        return (ArraySpec("x", own),)

    def arrays(
        self,
        x: NDArray[Any],
        dataset: Dataset,
        convention: Convention | None,
        given: tuple[ArraySpec, ...],
    ) -> Arrays:
        return {"x": dataset.inputs(x[:, -given[0].shape[0] :], convention)}

    def answer_shape(self, shape: Shape, targets: int) -> Shape:
        """Of a model that answers at every step, the last answer is the forecast."""
        every_step = len(shape) > 1 and shape[0] > 1 and math.prod(shape[1:]) == targets
        return shape[1:] if self.forecast and every_step else shape

    def answers(
        self, outputs: NDArray[Any], dataset: Dataset, convention: Convention | None
    ) -> NDArray[Any]:
        """A student who scales a series in their own way scales its targets in that way too."""
        targets = dataset.train.y[0].size
        if self.answer_shape(outputs.shape[1:], targets) != outputs.shape[1:]:
            outputs = outputs[:, -1]
        if not self.forecast or convention not in self.diagnosed:
            return outputs
        offset, spread = self.target_scaler(str(convention), dataset.train.y)
        return dataset.targets(outputs.reshape(len(outputs), -1) * spread + offset)

    def repeated(self, x: NDArray[Any], targets: int, season: int) -> Floats:
        """Forecast each step as the value `season` steps before it. 1 repeats the last value."""
        steps = np.arange(targets // len(self.forecast)) % season - season
        return np.asarray(x[:, steps][..., self.forecast].reshape(len(x), -1))


def windows(
    source: Source, part: NDArray[np.intp], window: int, horizon: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Cut the windows whose targets all lie in `part`, which is a run of steps.

    A window may reach back before `part`, as a forecaster knows the past, but never past its end.
    """
    values = source.x["values"]
    firsts = part[(part >= window) & (part + horizon <= part.max(initial=0) + 1)]
    if not len(firsts):
        return np.empty((0, window, values.shape[1])), np.empty((0, horizon * source.y.shape[1]))
    size = window * values.shape[1] + horizon * source.y.shape[1]
    stride = math.ceil(len(firsts) * size / _MOST_VALUES)
    # An even spacing could fall on the same hour of every day, so each pick moves on by one step.
    picks = np.arange(len(firsts) // stride)
    firsts = firsts[picks * stride + picks % stride]
    y = sliding_window_view(source.y, horizon, 0)[firsts].transpose(0, 2, 1)
    known = ~np.isnan(y).any((1, 2))
    x = sliding_window_view(values, window, 0)[firsts[known] - window].transpose(0, 2, 1)
    return np.ascontiguousarray(x), y.reshape(len(y), -1)[known]


def _in_time_order(
    table: DataTable, time: TableColumn | None
) -> tuple[NDArray[np.intp], NDArray[Any], list[str]]:
    """Return the rows from the earliest to the latest, the time of each, and any notes."""
    if time is None:
        return np.arange(len(table.rows)), np.arange(1.0, len(table.rows) + 1), []
    if not time.present.all():
        raise table.error(time, int(time.present.argmin()), "is empty, but every step needs a time")
    rows = np.argsort(table.numbers(time), kind="stable")
    gaps = np.diff(table.numbers(time)[rows])
    if (gaps == 0).any():
        problem = (
            "comes twice, but a series has one row for each time. For several rows at a time, use "
            '`inputs = "table"`'
        )
        raise table.error(time, int(rows[1:][gaps.argmin()]), problem)
    jumps = np.count_nonzero(gaps > 1.5 * np.median(gaps)) if len(gaps) else 0
    notes = [f"Jumps in `{time.name}`: {jumps:,}. Each row counts as one step all the same."]
    times = table.dates(time) if time.kind == "date" else table.numbers(time)
    return rows, times[rows], notes if jumps else []
