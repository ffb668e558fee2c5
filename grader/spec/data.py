"""The `[data]` and `[preprocessing]` tables."""

from typing import Literal

from pydantic import PositiveInt

from grader.spec.base import Table

Scale = Literal["raw", "unit", "signed", "standard", "min-max", "max", "per-picture"]
Convention = Literal[Scale, "bgr", "twice"]
"""A way to prepare inputs: some scale, or the spec's scale on swapped channels or applied twice."""


class Data(Table):
    source: str


class Preprocessing(Table):
    scale: Scale = "raw"
    target_scale: Literal["raw", "standard", "min-max", "max"] = "raw"
    grey: bool = False
    crop: tuple[PositiveInt, PositiveInt] | None = None
    accept: tuple[Convention, ...] | None = None
    """Other conventions that a model is graded on, if it expects them. Unset means the three
    pixel scales for pictures and none for tables."""
