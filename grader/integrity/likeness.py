"""Whether two models share trained weights, or only a design, a pretrained base or a seed.

Two trainings from one seed stay close too, so distance alone cannot say. The kind of difference
can: added noise has no pattern, and further training makes the weights grow, whereas two separate
trainings differ in a pattern and end up the same size.
"""

from collections.abc import Callable
from dataclasses import dataclass

from grader.integrity.alignment import FEW_INPUTS, Match, line_up
from grader.integrity.fingerprint import Layers

_TOO_FEW = 20
"""With fewer weights than this, honest trainings converge on the same ones."""
_TOO_FEW_IN_ONE_LAYER = 60
_TELLING_ORDER = 6
"""So many units keep their places by chance less than once in 700 times."""
_PLENTY = 1000
"""With fewer weights to compare, every allowance shrinks, since chance plays a larger part."""

# Distances between two models, as shares of the weights' size.
_ROUNDING = 0.0005
_SLIGHT = 0.02
_SETTLED = 0.15
_FURTHEST = 0.35
_FURTHEST_OUTPUT = 0.25
_FURTHEST_IN_ONE_LAYER = 0.15
_FURTHEST_BIASES = 0.3


@dataclass(frozen=True)
class Likeness:
    similarity: float
    """Close to the cosine between the two models' weights."""
    evidence: str


def distinctive(layers: Layers) -> bool:
    least = _TOO_FEW if len(layers) > 1 else _TOO_FEW_IN_ONE_LAYER
    return sum(layer.shape[0] * layer.shape[1] for layer in layers) >= least


def compare(a: Layers, b: Layers) -> Likeness | None:
    """For two models of one design. None unless they seem to share trained weights."""
    matches = line_up(a, b)
    # Models on one pretrained base agree everywhere but in their own last layer.
    if not matches or matches[-1].distance > _FURTHEST_OUTPUT:
        return None
    distance = _mean(matches, lambda match: match.distance**2) ** 0.5
    evidence = _explanation(matches, distance) if distance <= _furthest(matches) else None
    if evidence is None or _has_bias(a) != _has_bias(b):
        return None
    if any(2 * match.moved > len(match.ours) for match in matches):
        evidence += " The units are in another order, which a shared seed does not cause."
    elif not _has_bias(a):
        evidence += " No bias has left zero: both may be untrained models from one seed."
    elif distance > _ROUNDING and _count(matches) < _PLENTY / 2:
        evidence += " With so few weights to go by, a shared seed could also explain it."
    return Likeness(1 - distance**2 / 2, evidence)


def _explanation(matches: list[Match], distance: float) -> str | None:
    if distance <= _ROUNDING:
        return "The trained weights are the same: one file, or one notebook run with one seed."
    differ, count = f"The trained weights differ by {distance:.1%}", _count(matches)
    if _mean(matches, lambda match: match.pattern) <= 1.1 + 2 / count**0.5:
        return f"{differ}, with no pattern, as if noise had been added."
    # The further apart, and the fewer the weights, the more of the gap growth must account for.
    growth = abs(_mean(matches, lambda match: match.growth))
    if growth >= (0.1 + distance + 3 / count**0.5) * distance:
        return (
            f"{differ} and are larger in one model, as if it had been trained further. "
            f"One seed trained for two lengths of time can look the same."
        )
    # Once a model has settled, more training moves it little beside what it has learnt. Biases
    # start at zero, so they show what was learnt even where the weights have hardly moved.
    settled = _SETTLED * _trust(matches) * _mean(matches, lambda match: match.learnt) ** 0.5
    biases = _mean(matches, lambda match: match.bias_distance)
    if distance <= max(_SLIGHT, settled) and biases <= _FURTHEST_BIASES:
        return f"{differ}, as after a little more training, or fine-tuning with one base and seed."
    return None


def _furthest(matches: list[Match]) -> float:
    furthest = _FURTHEST * _trust(matches)
    if len(matches) == 1:
        # All training nears one best set of weights: only the random start keeps runs apart.
        start = float((1 - matches[0].learnt) ** 0.5)
        return min(furthest, max(_ROUNDING, _FURTHEST_IN_ONE_LAYER * start))
    hidden = matches[:-1]
    if all(match.ours.shape[1] < FEW_INPUTS for match in hidden):
        # Honest training can find the same few simple units, though hardly in the same order.
        moved = sum(match.moved for match in hidden)
        if sum(len(match.ours) for match in hidden) - moved < max(_TELLING_ORDER, moved):
            return _ROUNDING
    return furthest


def _trust(matches: list[Match]) -> float:
    return float(min(1, _count(matches) / _PLENTY) ** 0.5)


def _count(matches: list[Match]) -> int:
    return sum(match.ours.size for match in matches)


def _mean(matches: list[Match], measure: Callable[[Match], float]) -> float:
    return sum(match.ours.size * measure(match) for match in matches) / _count(matches)


def _has_bias(layers: Layers) -> bool:
    return any(layer.bias.any() for layer in layers)
