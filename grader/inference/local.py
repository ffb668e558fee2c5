"""A model opened in this process, for a student who checks their own file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from grader.inference.keras_engine import KerasEngine
from grader.inference.summary import summarise
from grader.limits import Limits
from grader.model import Inputs, Model, ModelFile, Shape, Summary
from grader.modelfile import custom_layer_names, read_model


@dataclass(frozen=True)
class _LocalModel:
    engine: KerasEngine
    summary: Summary

    def predict(self, inputs: Inputs) -> NDArray[np.float32]:
        examples = inputs.load()
        return self.engine.run(examples.reshape(len(examples), *self.summary.input_shape))


def open_local(
    file: ModelFile,
    limits: Limits,
    input_shape: Shape | None = None,
    custom_layers: Path | None = None,
) -> Model:
    """Read the file as the grader does and run it on Keras, with no worker around it."""
    network = read_model(file, limits, input_shape, custom_layer_names(custom_layers))
    engine = KerasEngine(network, custom_layers, limits)
    return _LocalModel(engine, summarise(engine.network, "keras"))
