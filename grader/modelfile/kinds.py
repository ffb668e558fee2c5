"""The allow-list of layers: each kind's settings, weights and shape rule.

Settings that are not listed here never reach an engine. `RECURRENT` layers may hold a `Layer` as
an activation, and wrappers hold theirs under the names in `Kind.inner`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from grader.modelfile import settings as values
from grader.modelfile import shapes
from grader.modelfile.settings import (
    Setting,
    count,
    each_axis,
    flag,
    number,
    numbers,
    one_of,
    one_or_several,
    optional,
    several,
    single,
    size,
    whole,
    word,
)


@dataclass(frozen=True)
class Kind:
    rule: shapes.Rule | None
    """None where only Keras can tell the shapes."""
    settings: Mapping[str, Setting] = field(default_factory=dict)
    weights: tuple[str, ...] = ()
    """Every weight it can have, in Keras 3's order. A folder names the sublayer that owns it."""
    inner: tuple[str, ...] = ()
    """The settings that hold other layers."""


PASS_THROUGH = frozenset(
    """ActivityRegularization AlphaDropout AugMix CutMix Dropout GaussianDropout GaussianNoise
    Identity MixUp Mosaic RandAugment RandomBrightness RandomColorDegeneration RandomColorJitter
    RandomContrast RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur
    RandomGrayscale RandomHeight RandomHue RandomInvert RandomPerspective RandomPosterization
    RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation RandomWidth
    RandomZoom Solarization SpatialDropout1D SpatialDropout2D SpatialDropout3D StochasticDepth
    """.split()  # noqa: SIM905
)
"""Layers that return their input at inference. They keep no settings."""

_ELEMENTWISE = ("Add", "Average", "Maximum", "Minimum", "Multiply", "Subtract")
MERGES = (*_ELEMENTWISE, "Concatenate", "Dot")

_ON, _OFF = Setting(flag, True), Setting(flag, False)
_SIZE = Setting(size)
_FORMAT = {"data_format": Setting(values.data_format)}
_ACTIVATION = {"activation": Setting(values.activation)}
_AFFINE = {**_ACTIVATION, "use_bias": _ON}
_KERNEL = ("kernel", "bias")
_PADDING = Setting(one_of("valid", "same"), "valid")
_INTERPOLATION = one_of(
    "nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"
)
_PICTURE = {"height": _SIZE, "width": _SIZE, **_FORMAT}
_STANDARDISE = {"epsilon": Setting(number, 1e-3), "center": _ON, "scale": _ON}
_AXIS, _AXES = Setting(single(whole), -1), Setting(several(whole), -1)
_SEQUENCE = {"return_sequences": _OFF, "return_state": _OFF, "go_backwards": _OFF}
_CELL = {"activation": Setting(values.activation, "tanh"), "use_bias": _ON}
_GATED = {**_CELL, "recurrent_activation": Setting(values.activation, "sigmoid")}
_CELL_WEIGHTS = ("kernel", "recurrent_kernel", "bias")
_IN_CELL = tuple(f"cell/{name}" for name in _CELL_WEIGHTS)
_PIXELS = {"value_range": Setting(numbers, (0, 255))}
_ENCODING = {"output_mode": Setting(word, "int")}
_TABLE = {"input_dim": _SIZE, "output_dim": _SIZE, "mask_zero": _OFF}
_HEADS = {"use_bias": _ON, "use_gate": _OFF, "sliding_window": Setting(optional(size))}
_PROJECTIONS = tuple(
    f"{part}_dense/{name}"
    for part in ("query", "key", "gate", "value", "output")
    for name in _KERNEL
)


def _spatial(rank: int) -> Iterator[tuple[str, Kind]]:
    """The layers that come in 1-D, 2-D and 3-D."""
    ones = Setting(each_axis(rank), 1)
    window = {
        "kernel_size": Setting(each_axis(rank)),
        "strides": ones,
        "dilation_rate": ones,
        "padding": _PADDING,
        **_FORMAT,
        **_AFFINE,
    }
    filters = {**window, "filters": _SIZE}
    causal = {"padding": Setting(one_of("valid", "same", "causal"), "valid")} if rank == 1 else {}
    grouped = {**filters, **causal, "groups": Setting(size, 1)}
    yield f"Conv{rank}D", Kind(shapes.convolution, grouped, _KERNEL)
    padded = {**filters, "output_padding": Setting(optional(each_axis(rank, count)))}
    yield f"Conv{rank}DTranspose", Kind(shapes.transposed, padded, _KERNEL)
    gated = {**filters, **_GATED, **_SEQUENCE}
    yield f"ConvLSTM{rank}D", Kind(shapes.convolutional_lstm, gated, _IN_CELL)
    if rank < 3:
        depth = {"depth_multiplier": Setting(size, 1)}
        kernels = ("depthwise_kernel", "pointwise_kernel", "bias")
        yield f"DepthwiseConv{rank}D", Kind(shapes.depthwise, window | depth, kernels[::2])
        yield f"SeparableConv{rank}D", Kind(shapes.depthwise, filters | depth, kernels)

    pool = {
        "pool_size": Setting(each_axis(rank), 2),
        "strides": Setting(each_axis(rank)),
        "padding": _PADDING,
        **_FORMAT,
    }
    overall = Kind(partial(shapes.global_pooling, rank), {"keepdims": _OFF, **_FORMAT})
    adaptive = Kind(None, {"output_size": Setting(one_or_several(size)), **_FORMAT})
    for way in ("Max", "Average"):
        yield f"{way}Pooling{rank}D", Kind(shapes.pooling, pool)
        yield f"Global{way}Pooling{rank}D", overall
        yield f"Adaptive{way}Pooling{rank}D", adaptive

    # As in Keras, the 1-D layers take one (before, after) pair and one factor, not tuples of them.
    pair = each_axis(2, count)
    edges = Setting(pair if rank == 1 else each_axis(rank, pair))
    layout = _FORMAT if rank > 1 else {}
    yield f"ZeroPadding{rank}D", Kind(shapes.margins, {"padding": edges, **_FORMAT})
    yield f"Cropping{rank}D", Kind(shapes.margins, {"cropping": edges, **layout})
    factor = {"size": Setting(single(size) if rank == 1 else each_axis(rank), 2), **layout}
    smooth = {"interpolation": Setting(_INTERPOLATION, "nearest")} if rank == 2 else {}
    yield f"UpSampling{rank}D", Kind(shapes.upsampling, factor | smooth)


def _recurrent() -> Iterator[tuple[str, Kind]]:
    # Files from before `reset_after` existed hold the weights of a GRU without it.
    cells = [
        ("SimpleRNN", 1, _CELL),
        ("GRU", 3, _GATED | {"reset_after": _OFF}),
        ("LSTM", 4, _GATED),
    ]
    sequence = {**_SEQUENCE, "zero_output_for_mask": _OFF}
    for name, gates, cell in cells:
        settings = {"units": _SIZE, **cell}
        yield name, Kind(partial(shapes.recurrent, gates), settings | sequence, _IN_CELL)
        yield f"{name}Cell", Kind(None, settings, _CELL_WEIGHTS)
    yield "RNN", Kind(None, sequence, inner=("cell",))
    yield "StackedRNNCells", Kind(None, inner=("cells",))


KINDS: Mapping[str, Kind] = {
    **dict.fromkeys(PASS_THROUGH, Kind(shapes.unchanged)),
    **{name: kind for rank in (1, 2, 3) for name, kind in _spatial(rank)},
    **dict(_recurrent()),
    "Dense": Kind(shapes.dense, {"units": _SIZE, **_AFFINE}, _KERNEL),
    "TernaryDense": Kind(
        shapes.dense, {"units": _SIZE, "threshold": Setting(optional(number)), **_AFFINE}, _KERNEL
    ),
    # Parts of ConvNeXt and InceptionResNetV2 in keras.applications
    "LayerScale": Kind(shapes.layer_scale, {"projection_dim": _SIZE}, ("factor",)),
    "CustomScaleLayer": Kind(shapes.merge, {"scale": Setting(number)}),
    # Activations
    "Activation": Kind(shapes.unchanged, _ACTIVATION),
    "ELU": Kind(shapes.unchanged, {"alpha": Setting(number, 1.0)}),
    "LeakyReLU": Kind(shapes.unchanged, {"negative_slope": Setting(number, 0.3)}),
    "PReLU": Kind(shapes.prelu, {"shared_axes": Setting(optional(several(whole)))}, ("alpha",)),
    "ReLU": Kind(
        shapes.unchanged,
        {
            "max_value": Setting(optional(number)),
            "negative_slope": Setting(number, 0.0),
            "threshold": Setting(number, 0.0),
        },
    ),
    "Softmax": Kind(shapes.unchanged, {"axis": Setting(one_or_several(whole), -1)}),
    # Normalisation
    "BatchNormalization": Kind(
        shapes.normalization,
        {"axis": _AXIS, "renorm": _OFF, **_STANDARDISE},
        (
            *("gamma", "beta", "moving_mean", "moving_variance"),
            *("moving_stddev", "renorm_mean", "renorm_stddev"),
        ),
    ),
    "LayerNormalization": Kind(
        shapes.normalization,
        {"axis": _AXES, "rms_scaling": _OFF, **_STANDARDISE},
        ("gamma", "beta"),
    ),
    "GroupNormalization": Kind(
        shapes.normalization,
        {"groups": Setting(whole, 32), "axis": _AXIS, **_STANDARDISE},
        ("gamma", "beta"),
    ),
    "RMSNormalization": Kind(
        shapes.normalization, {"axis": _AXES, "epsilon": Setting(number, 1e-6)}, ("scale",)
    ),
    "UnitNormalization": Kind(shapes.normalization, {"axis": _AXES}),
    "SpectralNormalization": Kind(None, weights=("vector_u",), inner=("layer",)),
    # Shape
    "Flatten": Kind(shapes.flatten, _FORMAT),
    "Reshape": Kind(shapes.reshape, {"target_shape": Setting(several(whole))}),
    "Permute": Kind(shapes.permute, {"dims": Setting(several(size))}),
    "RepeatVector": Kind(shapes.repeat_vector, {"n": _SIZE}),
    # Merges
    **dict.fromkeys(_ELEMENTWISE, Kind(shapes.merge)),
    "Concatenate": Kind(shapes.concatenate, {"axis": _AXIS}),
    "Dot": Kind(shapes.dot, {"axes": Setting(each_axis(2, whole)), "normalize": _OFF}),
    # Preprocessing
    "Rescaling": Kind(shapes.rescaling, {"scale": Setting(numbers), "offset": Setting(numbers, 0)}),
    "Normalization": Kind(
        shapes.normalization,
        {
            "axis": Setting(optional(several(whole)), -1),
            "mean": Setting(optional(numbers)),
            "variance": Setting(optional(numbers)),
            "invert": _OFF,
        },
        ("mean", "variance", "count"),
    ),
    "Resizing": Kind(
        shapes.resizing,
        {
            **_PICTURE,
            "interpolation": Setting(_INTERPOLATION, "bilinear"),
            "crop_to_aspect_ratio": _OFF,
            "pad_to_aspect_ratio": _OFF,
            "fill_mode": Setting(word, "constant"),
            "fill_value": Setting(number, 0.0),
            "antialias": _OFF,
        },
    ),
    "CenterCrop": Kind(shapes.resizing, _PICTURE),
    "RandomCrop": Kind(shapes.resizing, _PICTURE),
    "AutoContrast": Kind(shapes.unchanged, _PIXELS | _FORMAT),
    "Equalization": Kind(shapes.unchanged, {"bins": Setting(size, 256), **_PIXELS, **_FORMAT}),
    "ContrastLimitedAdaptiveHistogramEqualization": Kind(
        shapes.unchanged,
        {
            "clip_limit": Setting(number, 4.0),
            "tile_grid_size": Setting(each_axis(2), 8),
            **_PIXELS,
            **_FORMAT,
        },
    ),
    "CategoryEncoding": Kind(None, {"num_tokens": _SIZE, **_ENCODING}),
    "Discretization": Kind(None, {"bin_boundaries": Setting(several(number)), **_ENCODING}),
    "HashedCrossing": Kind(None, {"num_bins": _SIZE, **_ENCODING}),
    "Hashing": Kind(
        None,
        {
            "num_bins": _SIZE,
            "mask_value": Setting(optional(whole)),
            "salt": Setting(optional(one_or_several(whole))),
            **_ENCODING,
        },
    ),
    "IntegerLookup": Kind(
        None,
        {
            "vocabulary": Setting(several(whole)),
            "max_tokens": Setting(optional(size)),
            "num_oov_indices": Setting(count, 1),
            "mask_token": Setting(optional(whole)),
            "oov_token": Setting(whole, -1),
            "oov_method": Setting(one_of("floormod"), "floormod"),
            "invert": _OFF,
            "pad_to_max_tokens": _OFF,
            **_ENCODING,
        },
    ),
    "MelSpectrogram": Kind(
        None,
        {
            **dict.fromkeys(("fft_length", "sequence_stride", "sampling_rate"), _SIZE),
            **dict.fromkeys(("min_freq", "top_db", "mag_exp", "min_power"), Setting(number)),
            "num_mel_bins": _SIZE,
            "sequence_length": Setting(optional(size)),
            "window": Setting(optional(word)),
            "max_freq": Setting(optional(number)),
            "ref_power": Setting(number),
            "power_to_db": _ON,
        },
    ),
    "STFTSpectrogram": Kind(
        None,
        {
            **dict.fromkeys(("mode", "padding"), Setting(word)),
            **dict.fromkeys(("window", "scaling"), Setting(optional(word))),
            **dict.fromkeys(("frame_step", "fft_length"), Setting(optional(size))),
            **dict.fromkeys(("periodic", "expand_dims"), _OFF),
            "frame_length": _SIZE,
            **_FORMAT,
        },
        ("real_kernel", "imag_kernel"),
    ),
    # Sequences and attention
    "Embedding": Kind(shapes.embedding, _TABLE, ("embeddings",)),
    "ReversibleEmbedding": Kind(
        shapes.embedding, {**_TABLE, "tie_weights": _ON}, ("embeddings", "reverse_embeddings")
    ),
    "Masking": Kind(shapes.unchanged, {"mask_value": Setting(number, 0.0)}),
    "Bidirectional": Kind(
        None,
        {"merge_mode": Setting(optional(one_of("concat", "sum", "mul", "ave")), "concat")},
        inner=("layer", "backward_layer"),
    ),
    "TimeDistributed": Kind(None, inner=("layer",)),
    "EinsumDense": Kind(
        None,
        {
            "equation": Setting(word),
            "output_shape": Setting(several(optional(size))),
            "bias_axes": Setting(optional(word)),
            **_ACTIVATION,
        },
        _KERNEL,
    ),
    "Attention": Kind(
        None,
        {"use_scale": _OFF, "score_mode": Setting(one_of("dot", "concat"), "dot")},
        ("scale", "concat_score_weight"),
    ),
    "AdditiveAttention": Kind(None, {"use_scale": _ON}, ("scale",)),
    "MultiHeadAttention": Kind(
        shapes.attention,
        {
            "num_heads": _SIZE,
            "key_dim": _SIZE,
            "value_dim": Setting(optional(size)),
            "output_shape": Setting(optional(several(size))),
            "attention_axes": Setting(optional(several(whole))),
            **_HEADS,
        },
        _PROJECTIONS,
    ),
    "GroupedQueryAttention": Kind(
        None,
        {"head_dim": _SIZE, "num_query_heads": _SIZE, "num_key_value_heads": _SIZE, **_HEADS},
        _PROJECTIONS,
    ),
}

RECURRENT = frozenset(
    name for name, kind in KINDS.items() if any("recurrent" in weight for weight in kind.weights)
)


def weight_names(kind: str, settings: shapes.Settings) -> tuple[str, ...]:
    """The weights that a built-in layer with these settings has, not counting inner layers."""
    if kind not in KINDS or not KINDS[kind].weights:
        return ()
    get = settings.get
    switches = {
        "bias": get("use_bias") or get("bias_axes"),
        "gamma": get("scale") or get("rms_scaling"),
        "beta": get("center") and not get("rms_scaling"),
        "scale": get("use_scale", True),
        "concat_score_weight": get("score_mode") == "concat",
        "reverse_embeddings": not get("tie_weights"),
        "real_kernel": get("mode") != "imag",
        "imag_kernel": get("mode") != "real",
        "gate_dense": get("use_gate"),
        **dict.fromkeys(("mean", "variance", "count"), get("mean") is None),
        **dict.fromkeys(("moving_stddev", "renorm_mean", "renorm_stddev"), get("renorm")),
    }
    return tuple(
        name
        for name in KINDS[kind].weights
        if all(switches.get(part, True) for part in name.split("/"))
    )
