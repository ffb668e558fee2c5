"""Pairing the units of two fingerprints, layer by layer, and measuring what differs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.integrity.fingerprint import Layers, Sample

FAR = 0.5
"""Layers that differ by more than this share of their weights' size are unrelated."""
FEW_INPUTS = 8
"""Fewer weights than this say little about which unit they belong to."""
_STRAY = 3.0
"""A pair this many times further apart than the median is two units without partners."""


@dataclass(frozen=True, eq=False)
class Match:
    """The paired units of one layer, a row for each, in two models."""

    ours: NDArray[np.float32]
    theirs: NDArray[np.float32]
    bias_distance: float
    initial: float
    moved: int
    """How many of the units sit in different places in the two layers."""

    @property
    def size(self) -> float:
        return _size(self.ours, self.theirs)

    @property
    def distance(self) -> float:
        """As a share of the weights' own size: about 1.4 for unrelated numbers."""
        return _distance(self.ours, self.theirs)

    @property
    def growth(self) -> float:
        """How much larger the squared weights are on one side, as a share of their mean."""
        return (_mean_square(self.ours) - _mean_square(self.theirs)) / self.size

    @property
    def learnt(self) -> float:
        """The share of the squared weights beyond what the initialiser gave them."""
        return max(0.0, 1 - self.initial**2 / self.size)

    @property
    def pattern(self) -> float:
        """1 where the difference is random noise. Training moves units together: more."""
        change = (self.ours - self.theirs).astype(np.float64)
        gram = change @ change.T
        by_chance = (sum(change.shape) + 1) / (change.size + 2)
        return float(np.square(gram).sum() / (gram.trace() ** 2 or 1) / by_chance)


def line_up(a: Layers, b: Layers) -> list[Match]:
    """For two models of one design. Empty as soon as a layer has nothing in common."""
    matches = []
    ours = theirs = np.zeros(1, int)
    for depth, (x, y) in enumerate(zip(a, b, strict=True)):
        if x.weights.shape[1] == 1:
            ours = theirs = np.zeros(1, int)
        u = x.weights[:, ours].reshape(len(x.units), -1)
        v = y.weights[:, theirs].reshape(len(y.units), -1)
        ours, theirs = _pair(_traits(u, x, a[depth + 1 :]), _traits(v, y, b[depth + 1 :]))
        moved = int(np.count_nonzero(x.units[ours] != y.units[theirs]))
        biases = _distance(x.bias[ours], y.bias[theirs])
        matches.append(Match(u[ours], v[theirs], biases, x.initial, moved))
        if not _strongest_are_paired(u, ours) or matches[-1].distance > FAR:
            return []
    return matches


def _strongest_are_paired(units: NDArray[Any], paired: NDArray[Any]) -> bool:
    """The strongest units must pair: those that never learnt agree between runs of one seed."""
    energy = np.square(units).sum(1)
    leaders = min(4, len(units))
    return bool(2 * energy[paired].sum() >= energy.sum() and 2 * sum(paired < leaders) >= leaders)


def _traits(incoming: NDArray[Any], layer: Sample, later: Layers) -> NDArray[Any]:
    """What identifies each unit. With few inputs to go by, its outgoing weights help."""
    traits = [incoming, layer.bias[:, None]]
    if incoming.shape[1] < FEW_INPUTS and later and later[0].weights.shape[1] == len(incoming):
        traits.append(np.sort(later[0].weights[:, :, 0], axis=0).T)
    return np.hstack(traits, dtype=np.float64)


def _pair(u: NDArray[Any], v: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows of each that are one another's nearest."""
    gaps = np.square(u).sum(1)[:, None] + np.square(v).sum(1) - 2 * u @ v.T
    nearest = gaps.argmin(1)
    ours = np.flatnonzero(gaps.argmin(0)[nearest] == np.arange(len(u)))
    found = gaps[ours, nearest[ours]]
    usual = max(np.sort(found)[len(found) // 2], 5e-3 * _mean_square(u) * u.shape[1])
    ours = ours[found <= _STRAY**2 * usual]
    return ours, nearest[ours]


def _distance(u: NDArray[Any], v: NDArray[Any]) -> float:
    return float((_mean_square(u - v) / _size(u, v)) ** 0.5)


def _size(u: NDArray[Any], v: NDArray[Any]) -> float:
    return (_mean_square(u) + _mean_square(v)) / 2 + 1e-30


def _mean_square(values: NDArray[Any]) -> float:
    return float(np.vdot(values, values)) / values.size
