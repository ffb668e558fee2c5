"""Whether two fingerprints come from the same trained weights."""

from dataclasses import dataclass

import numpy as np

from grader.integrity.fingerprint import Sample

FAR = 0.5
"""Layers further apart than this, relative to the size of their weights, are unrelated."""


@dataclass(frozen=True)
class Likeness:
    similarity: float
    evidence: str


@dataclass(frozen=True)
class Difference:
    """Between one layer of two models, over the units that could be paired. Mean squares."""

    apart: float
    size: float
    initial: float
    bias_apart: float
    bias_size: float
    reordered: bool

    @property
    def distance(self) -> float:
        return float((self.apart / self.size) ** 0.5) if self.size else 0.0


def compare(a: tuple[Sample, ...], b: tuple[Sample, ...]) -> Likeness | None:
    layers = line_up(a, b)
    if not layers or max(layer.distance for layer in layers) > 0.15:
        return None
    distance = float(np.mean([layer.distance for layer in layers]))
    return Likeness(1 - distance, f"The trained weights differ by {distance:.1%}.")


def line_up(a: tuple[Sample, ...], b: tuple[Sample, ...]) -> list[Difference]:
    """Pair the units of two models of one design, layer by layer. Empty if they do not pair."""
    layers = []
    ours = theirs = np.zeros(1, int)
    for x, y in zip(a, b, strict=True):
        if x.weights.shape[1] == 1:
            ours = theirs = np.zeros(1, int)
        u = x.weights[:, ours].reshape(len(x.units), -1)
        v = y.weights[:, theirs].reshape(len(y.units), -1)
        gaps = np.square(u[:, None] - v).sum(2) + np.square(x.bias[:, None] - y.bias)
        nearest = gaps.argmin(1)
        ours = np.flatnonzero(gaps.argmin(0)[nearest] == np.arange(len(u)))
        theirs = nearest[ours]
        layers.append(
            Difference(
                apart=float(np.square(u[ours] - v[theirs]).mean()),
                size=float(np.square(u[ours]).mean() + np.square(v[theirs]).mean()) / 2,
                initial=x.initial**2,
                bias_apart=float(np.square(x.bias[ours] - y.bias[theirs]).mean()),
                bias_size=float((np.square(x.bias[ours]) + np.square(y.bias[theirs])).mean()) / 2,
                reordered=bool(np.mean(x.units[ours] != y.units[theirs]) > 0.5),
            )
        )
        if layers[-1].distance > FAR:
            return []
    return layers
