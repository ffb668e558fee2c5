"""Finding the pairs in a class whose models share their trained weights."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from grader.integrity.alignment import FAR, FEW_INPUTS
from grader.integrity.fingerprint import Layers, Sample, parse
from grader.integrity.likeness import compare, distinctive

REFERENCE = "(reference solution)"
"""Stands in for a student's id in a pair."""
_NEIGHBOURS = 8
_BLOCK = 2_000_000
"""How many distances between units are held in memory at once."""


@dataclass(frozen=True)
class Pair:
    student_a: str
    student_b: str
    similarity: float
    evidence: str


def find_copies(fingerprints: Mapping[str, bytes], reference: bytes | None = None) -> list[Pair]:
    """The flagged pairs, the most alike first.

    Each model is compared with the reference and with its eight nearest neighbours, so a file that
    went round the whole class gives every student a few rows, not one for each classmate.
    """
    owners: dict[bytes, list[str]] = defaultdict(list)
    for student in sorted(fingerprints):
        owners[fingerprints[student]].append(student)
    designs: dict[object, list[tuple[list[str], Layers]]] = defaultdict(list)
    for data, students in owners.items():
        if distinctive(layers := parse(data)):
            designs[_design(layers)].append((students, layers))

    pairs = []
    for members in designs.values():
        alike = {(i, i) for i, (students, _) in enumerate(members) if len(students) > 1}
        for i, j in alike | set(_neighbours([layers[0] for _, layers in members])):
            if likeness := compare(members[i][1], members[j][1]):
                links = _links(members[i][0], members[j][0])
                pairs += [Pair(a, b, likeness.similarity, likeness.evidence) for a, b in links]
    if solution := parse(reference or b""):
        for students, layers in designs[_design(solution)]:
            if likeness := compare(layers, solution):
                pairs += [
                    Pair(s, REFERENCE, likeness.similarity, likeness.evidence) for s in students
                ]
    return sorted(pairs, key=lambda pair: (-pair.similarity, pair.student_a, pair.student_b))


def _design(layers: Layers) -> object:
    return tuple((layer.shape, layer.weights.shape) for layer in layers)


def _links(ours: list[str], theirs: list[str]) -> set[tuple[str, str]]:
    """Every pair while the groups are small; beyond that, everyone with the first few."""
    links = [(a, b) for a in ours for b in theirs[:_NEIGHBOURS]]
    links += [(a, b) for a in ours[:_NEIGHBOURS] for b in theirs]
    return {(min(a, b), max(a, b)) for a, b in links if a != b}


def _neighbours(firsts: list[Sample]) -> Iterator[tuple[int, int]]:
    """Models whose strongest first-layer units have close counterparts in one another."""
    units = np.stack([np.column_stack([s.weights[:, 0], s.bias]) for s in firsts])
    models, count, length = units.shape
    # Short units find counterparts by chance, so more of them are asked about, and more strictly.
    asked, reach = min(count, max(4, 96 // length)), FAR if length > FEW_INPUTS else FAR / 3
    known = units.transpose(1, 0, 2).reshape(-1, length)
    half_squares = np.square(known).sum(1) / 2
    step = max(1, _BLOCK // (asked * len(known)))
    for start in range(0, models, step):
        block = units[start : start + step, :asked]
        closeness = block.reshape(-1, length) @ known.T
        closeness -= half_squares
        best = closeness.reshape(len(block), asked, count, models).max(2)
        squares = np.square(block).sum(2, keepdims=True) + 1e-30
        gaps = np.sqrt(np.maximum(1 - 2 * best / squares, 0))
        # The better half only: a unit may have dropped out of the other model's strongest.
        apart = np.sort(gaps, 1)[:, : (asked + 1) // 2].mean(1)
        for i, row in enumerate(apart, start):
            row[i] = np.inf
            near = np.flatnonzero(row < reach)
            for j in near[np.argsort(row[near], kind="stable")[:_NEIGHBOURS]].tolist():
                yield min(i, j), max(i, j)
