"""Small models that between them use most of Keras. They build on Keras 2 and on Keras 3.

Run as a script under another Keras, this writes the fixtures in `saved/`:

    python tests/modelfile/zoo.py tests/modelfile/saved/keras-2.15.0.zip [MODEL...]
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
from keras import layers

KERAS2 = keras.__version__.startswith("2.")


def stack(shape, *parts):
    return keras.Sequential([keras.Input(shape), *parts])


def convolutions():
    return stack(
        (12, 10, 2),
        layers.ZeroPadding2D(((1, 0), (0, 2))),
        layers.Conv2D(4, (3, 2), groups=2, dilation_rate=2, activation="swish"),
        layers.BatchNormalization(scale=False),
        layers.DepthwiseConv2D(2, depth_multiplier=2, padding="same"),
        layers.PReLU(shared_axes=[1, 2]),
        layers.SeparableConv2D(3, 2, strides=2, use_bias=False),
        layers.Conv2DTranspose(2, 3, strides=2),
        layers.LeakyReLU(0.1),
        layers.Cropping2D(1),
        layers.UpSampling2D((1, 2)),
        layers.AveragePooling2D(3, 2, "same"),
        layers.LayerNormalization(axis=[1, 3]),
        layers.Permute((2, 1, 3)),
        layers.Flatten(),
        layers.Dense(3, activation="hard_sigmoid"),
    )


def other_ranks():
    return stack(
        (4, 4, 4, 1),
        layers.Conv3D(2, 2),
        layers.MaxPooling3D(2, 1),
        layers.Reshape((-1, 2)),
        layers.ZeroPadding1D((1, 2)),
        layers.Conv1D(4, 2, padding="causal"),
        layers.UpSampling1D(2),
        layers.Cropping1D((0, 1)),
        layers.GroupNormalization(2),
        layers.UnitNormalization(),
        layers.GlobalMaxPooling1D(),
    )


def recurrent():
    return stack(
        (5, 2),
        layers.Bidirectional(layers.LSTM(3, return_sequences=True, dropout=0.2)),
        layers.GRU(
            3, return_sequences=True, reset_after=False, recurrent_activation="hard_sigmoid"
        ),
        layers.TimeDistributed(layers.Dense(2, activation="tanh")),
        layers.RNN([layers.GRUCell(2), layers.LSTMCell(2)], return_sequences=True),
        layers.SimpleRNN(2, go_backwards=True),
        layers.RepeatVector(2),
        layers.Bidirectional(layers.GRU(2), merge_mode="sum"),
    )


def encoder_decoder():
    x = keras.Input((4, 2))
    _, *states = layers.LSTM(3, return_state=True)(x)
    return keras.Model(x, layers.LSTM(3)(x, initial_state=states))


def video():
    frame = stack((4, 4, 2), layers.Conv2D(2, 2), layers.BatchNormalization(), layers.Flatten())
    return stack(
        (3, 4, 4, 1),
        layers.ConvLSTM2D(2, 2, padding="same", return_sequences=True),
        layers.TimeDistributed(frame),
        layers.GlobalAveragePooling1D(),
    )


def masked_tokens():
    x = keras.Input((6,))
    tokens = layers.Embedding(5, 3, mask_zero=True)(layers.Rescaling(4.0)(x))
    states = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(
        layers.Dropout(0.5)(tokens)
    )
    return keras.Model(x, layers.GlobalAveragePooling1D()(layers.Dense(2)(states)))


def attention():
    x = keras.Input((4, 3))
    y = layers.MultiHeadAttention(2, 2, value_dim=3)(x, x, use_causal_mask=True)
    y = layers.MultiHeadAttention(1, 2, use_bias=False)(query=y, value=x, key=y)
    y = layers.LayerNormalization()(layers.Add()([x, y]))
    y = layers.AdditiveAttention()([layers.Attention(use_scale=True)([y, x]), y])
    y = layers.EinsumDense("abc,cd->abd", (None, 2), bias_axes="d")(y)
    return keras.Model(x, layers.Dense(2)(layers.GlobalMaxPooling1D()(y)))


def shared_and_nested():
    twice = layers.Dense(3, activation="tanh")
    a, b = keras.Input((3,)), keras.Input((3,))
    pair = keras.Model([a, b], [layers.Subtract()([a, layers.Dense(3)(b)]), layers.Dense(3)(a)])
    tower = stack((3,), layers.Dense(3), layers.BatchNormalization())
    x = keras.Input((3,))
    tower(x)  # A call that is not part of the model shifts the numbers of the others.
    left, right = pair(list(pair([tower(twice(x)), tower(twice(twice(x)))])))
    return keras.Model(x, layers.Concatenate()([left, layers.Dot(1)([left, right])]))


def shared_between_models():
    common = layers.Dense(3)
    return stack((3,), stack((3,), common), stack((3,), layers.Dense(3), common))


def _base():
    x = y = keras.Input((4,))
    for _ in range(3):
        y = layers.BatchNormalization()(layers.Dense(4)(y))
    return keras.Model(x, y)


def frozen_base():
    base = _base()
    base.trainable = False
    x = keras.Input((4,))
    return keras.Model(x, layers.Dense(2)(base(x, training=False)))


def fine_tuned_base():
    base = _base()
    for layer in base.layers[:4]:
        layer.trainable = False
    return stack((4,), stack((4,), base, layers.BatchNormalization()), layers.Dense(2))


def thawed_inside_frozen_base():
    base = _base()
    base.trainable = False
    for layer in base.layers[-2:]:
        layer.trainable = True
    return stack((4,), base, layers.Dense(2))


def layers_as_activations():
    return stack(
        (3,),
        layers.Dense(3, activation=layers.LeakyReLU(0.2)),
        layers.Dense(3),
        layers.Activation(layers.ELU()),
        layers.Dense(2, activation=keras.activations.softmax),
    )


def augmented():
    augment = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.2)])
    standardise = layers.Normalization()
    standardise.adapt(np.random.default_rng(0).random((8, 6, 6, 3)))
    return stack(
        (8, 8, 3),
        augment,
        layers.RandomContrast(0.2),
        layers.Resizing(7, 7),
        layers.CenterCrop(6, 6),
        standardise,
        layers.Normalization(mean=[0.1, 0.2, 0.3], variance=[1.0, 2.0, 3.0]),
        layers.Rescaling([1.0, 2.0, 3.0], -1),
        layers.GaussianNoise(0.5),
        layers.SpatialDropout2D(0.5),
        layers.Flatten(),
        layers.Dense(2),
    )


def channels_first():
    first = {"data_format": "channels_first"}
    return stack(
        (2, 4, 4),
        layers.ZeroPadding2D(1, **first),
        layers.BatchNormalization(axis=1),
        layers.UpSampling2D(**first),
        layers.Flatten(**first),
        layers.Dense(2),
    )


def arithmetic():
    if KERAS2:
        import tensorflow as ops

        mean, join, reshape = ops.reduce_mean, ops.concat, ops.reshape
    else:
        ops = keras.ops
        mean, join, reshape = ops.mean, ops.concatenate, ops.reshape
    x = keras.Input((4, 4, 3))
    y = keras.applications.resnet50.preprocess_input(x * 255.0)
    y = keras.applications.mobilenet_v2.preprocess_input(y)
    y = 1.0 - ops.nn.relu(-y[:, 1:, ::2]) ** 2.0 + np.array([1, 2, 3], np.float32)
    y = join([mean(y, axis=[1, 2]), reshape(ops.tanh(y), (-1, 18)), y[:, 0, -1]], axis=-1)
    return keras.Model(x, layers.Dense(2)(ops.squeeze(ops.expand_dims(y, 1), 1)))


def no_input_layer():
    model = keras.Sequential([layers.Flatten(), layers.Dense(3), layers.Dense(2)])
    model(np.zeros((7, 2, 2), np.float32))
    return model


def mixed_precision():
    return stack((4,), layers.Dense(3, dtype="mixed_float16"), layers.Dense(2, dtype="float16"))


MODELS = {
    build.__name__: build
    for build in (
        *(convolutions, other_ranks, recurrent, encoder_decoder, video, masked_tokens, attention),
        *(shared_and_nested, shared_between_models, frozen_base, fine_tuned_base),
        *(thawed_inside_frozen_base, layers_as_activations, augmented, channels_first, arithmetic),
        *(no_input_layer, mixed_precision),
    )
}


def randomise(model):
    """Give every weight its own values, so that no two can be swapped unnoticed."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if "count" not in weight.name:
            low = 0.5 if "variance" in weight.name else -1.0
            scale = max(1.0, np.prod(weight.shape[:-1]) / 3) ** -0.5
            weight.assign(rng.uniform(low, 1.0, tuple(weight.shape)) * scale)
    for layer in model.layers:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()
    return model


def probe(model):
    """Some inputs, and the model's own answers."""
    x = np.random.default_rng(1).random((3, *model.input_shape[1:]), dtype=np.float32)
    return x, np.asarray(model(x, training=False), np.float32)


def write_fixtures(target, names):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in names or MODELS:
            model = randomise(MODELS[name]())
            model.compile("adam", "mse")
            x, y = probe(model)
            np.savez(folder / f"{name}.npz", x=x, y=y)
            for suffix in (".keras", ".h5"):
                try:
                    model.save(str(folder / f"{name}{suffix}"))
                except (TypeError, ValueError) as error:
                    print(f"This Keras cannot save {name}{suffix}: {error}")
                    (folder / f"{name}{suffix}").unlink(missing_ok=True)
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
            for path in sorted(folder.iterdir()):
                archive.write(path, path.name)


if __name__ == "__main__":
    write_fixtures(sys.argv[1], sys.argv[2:])
