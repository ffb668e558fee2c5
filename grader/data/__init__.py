"""From an assignment's source to its training, validation and held-out examples."""

from grader.data.inputs import read_input
from grader.data.load import import_data, input_shape, load_dataset, provenance, require_released

__all__ = [
    "import_data",
    "input_shape",
    "load_dataset",
    "provenance",
    "read_input",
    "require_released",
]
