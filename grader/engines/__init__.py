"""The two engines, which run a `Network` on arrays: ONNX Runtime where it can, and else Keras.

Nothing in this package starts a process, or sees a label or the course's secret.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

VERSION = 4
"""Raise this whenever a change to `modelfile/`, `engines/` or the fingerprints could change what
an existing file gives. Stored predictions are then made again when their files are next checked."""

PREDICT_BATCH = 32
"""Without an `output_sequence_length`, texts are padded to the longest in their batch, which can
change the answers. Such a model runs in the batches that Keras's `predict` and `evaluate` use."""

NEEDS_TENSORFLOW = "This needs TensorFlow, which is not installed here."
NEEDS_TORCH = 'The spec has `backend = "torch"`, so install PyTorch beside the grader.'


class Unsupported(Exception):
    """The fast engine does not fully understand this model, so Keras must run it."""


@cache
def has_tensorflow() -> bool:
    """Whether the Keras engine and notebooks can run. Some platforms have no TensorFlow."""
    return bool(find_spec("tensorflow") and find_spec("keras"))


def lacks_torch(backend: str) -> bool:
    """Whether this back end needs PyTorch, which the instructor has not installed."""
    return backend == "torch" and not find_spec("torch")


@cache
def engine_version() -> str:
    """Name everything that predictions depend on: our own version and the libraries' releases."""
    releases = []
    for library in ("onnxruntime", "keras", "tensorflow"):
        # Listing a folder is much quicker than importing `importlib.metadata`.
        if (spec := find_spec(library)) and spec.origin:
            folders = Path(spec.origin).parents[1].glob(f"{library}*.dist-info")
            releases += sorted(folder.stem for folder in folders)
    return " ".join([str(VERSION), *releases])
