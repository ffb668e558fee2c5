"""A download, sorted by student."""

from dataclasses import dataclass, field

from grader.intake.choice import Delivery
from grader.intake.entries import Entry


@dataclass(frozen=True)
class Layout:
    name: str
    deliveries: list[Delivery]
    notes: list[str] = field(default_factory=list)
    """What belongs to nobody, and why."""


def stray(entry: Entry) -> str:
    if entry.kind == "link":
        return f"{entry.shown}: a link or an outside path, so not read."
    return f"{entry.shown}: no telling whose it is."
