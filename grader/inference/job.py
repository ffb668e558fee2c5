"""What a worker is asked to open."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grader.limits import Limits

if TYPE_CHECKING:  # These bring NumPy, and the workers should start before that is imported.
    from grader.model import Engine, ModelFile, Shape


@dataclass(frozen=True)
class Job:
    file: ModelFile
    limits: Limits
    input_shape: Shape | None
    """The assignment's, for a file that leaves its sizes open."""
    custom_layers: Path | None = None
    """The instructor's `layers.py`."""
    engine: Engine | None = None
    """`keras` skips the fast engine, which is otherwise tried first."""

    @property
    def paths(self) -> tuple[Path | None, ...]:
        """The model, its architecture and the custom layers: all that its worker may read."""
        return self.file.path, self.file.architecture, self.custom_layers

    def to_json(self) -> dict[str, Any]:
        return {
            "paths": [path and str(path.absolute()) for path in self.paths],
            "limits": asdict(self.limits),
            "input_shape": self.input_shape and [int(size) for size in self.input_shape],
            "engine": self.engine,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Job:
        from grader.model import ModelFile

        model, architecture, layers = (path and Path(path) for path in data["paths"])
        shape = None if data["input_shape"] is None else tuple(data["input_shape"])
        file = ModelFile(model, architecture)
        return cls(file, Limits(**data["limits"]), shape, layers, data["engine"])
