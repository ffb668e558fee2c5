"""Dealing a pool's examples into sets, as only the holder of the secret can.

An example's fate comes from a keyed hash of its content, not from a random generator. So a split
does not depend on the order of the rows or on NumPy's version, identical rows stay together, and
the public rows tell nothing about the secret.
"""

import hmac
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.dataset import Examples
from grader.errors import UsageError
from grader.spec.data import Data

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Tickets:
    """For each example, two unrelated secret numbers. Identical examples draw the same."""

    rank: NDArray[np.uint64]
    """Decides the set."""
    seat: NDArray[np.uint64]
    """Decides the order within it."""

    @classmethod
    def draw(cls, secret: bytes, examples: Examples) -> "Tickets":
        x, y = examples.x.reshape(len(examples), -1), examples.y
        # Repeated measurements at one input are different examples; a relabelled picture is not.
        rows = np.hstack([x, y]) if y.ndim == 2 and x.dtype != np.uint8 else x
        key = hmac.digest(secret, b"split", "sha256")
        hashes = b"".join(hmac.digest(key, row.tobytes(), "sha256")[:16] for row in rows)
        return cls(*np.frombuffer(hashes, "<u8").reshape(-1, 2).T)

    def seated(self, examples: Examples, chosen: NDArray[np.intp]) -> Examples:
        order = chosen[np.lexsort((_strata(examples.y)[chosen], self.seat[chosen]))]
        return Examples(examples.x[order], examples.y[order])


def split(
    examples: Examples, test: NDArray[np.bool_], data: Data, secret: bytes
) -> dict[str, Examples]:
    """Where the source has a test set, the held-out examples come from it and no others do."""
    tickets = Tickets.draw(secret, examples)
    if data.public:
        everything = tickets.seated(examples, np.arange(len(examples)))
        return dict.fromkeys(("train", "validation", "held_out"), everything)
    rest = np.flatnonzero(~np.isin(tickets.rank, tickets.rank[test]))
    strata = _strata(examples.y)
    chosen = _deal(rest, set_sizes(data, len(rest), hold_out=not test.any()), tickets, strata)
    if test.any():
        wanted = data.held_out if isinstance(data.held_out, int) else len(test)
        chosen |= _deal(np.flatnonzero(test), {"held_out": wanted}, tickets, strata)
    return {name: tickets.seated(examples, rows) for name, rows in chosen.items()}


def set_sizes(data: Data, total: int, hold_out: bool = True) -> dict[str, int]:
    """How many of `total` examples each set gets. Counts shrink in step if there are too few."""
    asked = {
        "held_out": data.held_out if hold_out else None,
        "validation": data.validation,
        "practice": data.practice,
        "train": data.train,
    }
    sizes = {n: s * total if isinstance(s, float) else s for n, s in asked.items() if s}
    if data.train is None:
        sizes["train"] = total - sum(sizes.values())
        if sizes["train"] < 1:
            raise UsageError(f"The sizes in `[data]` leave none of {total} examples for training.")
    ends = np.cumsum(list(sizes.values())) * min(1, total / max(1, sum(sizes.values())))
    return dict(zip(sizes, map(int, np.diff(np.rint(ends), prepend=0)), strict=True))


def _strata(y: NDArray[Any]) -> NDArray[np.int64]:
    return y if y.ndim == 1 else np.zeros(len(y), np.int64)


def _deal(
    rows: NDArray[np.intp], sizes: dict[str, int], tickets: Tickets, strata: NDArray[np.int64]
) -> dict[str, NDArray[np.intp]]:
    """Queue the groups of identical rows with each class spread evenly, and cut the queue."""
    rows = rows[np.argsort(strata[rows], kind="stable")]
    _, first, group_of, counts = np.unique(
        tickets.rank[rows], return_index=True, return_inverse=True, return_counts=True
    )
    depth = np.empty(len(counts))
    classes = strata[rows][first]
    for label in np.unique(classes):
        own = counts[classes == label]
        depth[classes == label] = (own.cumsum() - own / 2) / own.sum()
    queue = np.argsort(depth, kind="stable")
    middles = np.empty(len(counts))
    middles[queue] = counts[queue].cumsum() - counts[queue] / 2
    cuts = np.searchsorted(np.cumsum(list(sizes.values())), middles)[group_of]
    return {name: rows[cuts == number] for number, name in enumerate(sizes)}
