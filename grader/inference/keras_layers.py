"""What saved models use but Keras 3 does not export."""

from typing import Any

import keras


def keras2_hard_sigmoid(x: Any) -> Any:
    return keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0)


class LayerScale(keras.layers.Layer):  # type: ignore[misc]
    """ConvNeXt's learned factor for each channel."""

    def __init__(self, projection_dim: int, factor_initializer: Any, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.factor = self.add_weight(shape=(projection_dim,), initializer=factor_initializer)

    def call(self, x: Any) -> Any:
        return x * self.factor


class CustomScaleLayer(keras.layers.Layer):  # type: ignore[misc]
    """InceptionResNetV2's damped residual connection."""

    def __init__(self, scale: float, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.scale = scale

    def call(self, inputs: Any) -> Any:
        shortcut, residual = inputs
        return shortcut + self.scale * residual
