"""Training one Keras model over and over, without the second that each new `fit` would cost."""

import keras
import numpy as np
import tensorflow as tf


def dense(shape, widths, outputs, activation="relu"):
    hidden = [keras.layers.Dense(width, activation) for width in widths]
    return _model(shape, [keras.layers.Flatten(), *hidden], outputs)


def convolutional(shape, filters, width, outputs):
    layers = [keras.layers.Conv2D(n, 3, strides=2, activation="relu") for n in filters]
    layers += [keras.layers.Flatten(), keras.layers.Dense(width, "relu")]
    channels = keras.layers.Reshape((*shape[:2], -1))
    return _model(shape, [channels, *layers], outputs)


def _model(shape, layers, outputs):
    last = keras.layers.Dense(outputs, "softmax" if outputs > 1 else None)
    return keras.Sequential([keras.Input(shape), *layers, last])


class Trainer:
    def __init__(self, model, optimizer, batch=32):
        self.model, self._batch = model, batch
        loss = "sparse_categorical_crossentropy" if model.output_shape[-1] > 1 else "mse"
        model.compile(optimizer, loss)
        model.build(model.input_shape)
        optimizer.build(model.trainable_variables)
        self._unused_optimizer = [variable.numpy() for variable in optimizer.variables]
        self._run = tf.function(self._steps, reduce_retracing=True)

    def start(self, seed, kept=()):
        """As a new model would start, but with the weights in `kept` for its first layers."""
        drawn = [
            keras.initializers.GlorotUniform(seed * 100 + n)(w.shape) if w.ndim > 1 else 0 * w
            for n, w in enumerate(self.model.get_weights())
        ]
        self.model.set_weights([*kept, *drawn[len(kept) :]])
        self.forget_momentum()

    def forget_momentum(self):
        self.model.optimizer.set_weights(self._unused_optimizer)

    def train(self, x, y, epochs, rng):
        size = min(self._batch, len(x))
        order = [rng.permutation(len(x))[: len(x) // size * size] for _ in range(epochs)]
        self._run(x, y, np.reshape(order, (-1, size)))

    def _steps(self, x, y, batches):
        for rows in batches:
            with tf.GradientTape() as tape:
                answers = self.model(tf.gather(x, rows), training=True)
                loss = tf.reduce_mean(
                    keras.losses.get(self.model.loss)(tf.gather(y, rows), answers)
                )
            weights = self.model.trainable_variables
            self.model.optimizer.apply(tape.gradient(loss, weights), weights)
