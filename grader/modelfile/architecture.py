"""From a file's JSON to checked `SavedLayer`s. Only what the allow-lists name gets through."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from grader.base.errors import Refusal
from grader.base.limits import Limits
from grader.modelfile import dialects, refusals
from grader.modelfile.lambdas import lambda_advice
from grader.modelfile.layers import LAYER_KINDS, REFUSED
from grader.modelfile.operations import OPERATIONS
from grader.modelfile.own_code import own_class, own_function, own_lambda, subclassed_model
from grader.modelfile.saved import (
    LISTS,
    Call,
    OpenShape,
    Places,
    Ref,
    SavedLayer,
    Wiring,
    chain_layers,
    connect_calls,
    leaves,
    read_call,
    read_end_names,
    read_ends,
)
from grader.modelfile.settings import (
    COMMON,
    INPUT_SHAPE,
    Checker,
    Setting,
    decode,
    dtype_policy,
    is_inert,
    optional,
    plain,
    require,
    size,
)

MISREAD = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""Taking apart JSON of an unexpected form raises one of these."""

_MODELS = ("Sequential", "Functional", "Model")
_TRAINING_ONLY = re.compile(
    r"\w+_(initializer|regularizer|constraint)|(recurrent_)?dropout|(renorm_)?momentum"
    r"|renorm_clipping|seed|synchronized|fused|virtual_batch_size|unit_forget_bias|stateful|unroll"
    r"|implementation|use_cudnn|flash_attention|lora_(rank|alpha)|power_iterations|input_length"
    r"|(query|key|value)_shape|vocabulary_(size|dtype)|init_values|autocast"
    r"|has_input_vocabulary"
)
"""Settings with no bearing on what a trained layer answers."""

_RANDOMNESS = re.compile(
    r"(drop_path_)?rate|noise_shape|stddev|l[12]|(\w+_)?factor|(fill_)?mode|fill_value|scale|sigma"
    r"|interpolation|(data|bounding_box)_format|value_range|num_(chains|ops)|chain_depth|alpha"
    r"|all_ops|kernel_size|offset|force_generator|rng_type"
)
"""The settings of the layers that act only during training."""

_STRUCTURE = re.compile(r"((in|out)put_)?layers|build_input_shape|optional|sparse")
"""The settings of models and their inputs."""

_FUNCTIONS = ("activation", "recurrent_activation", "standardize", "split")
_FIRST_ARGUMENT = ("inputs", "x", "data", "sequences", "sequence", "query")
_CALL_OPTIONS = re.compile(
    r"((attention|query|value|key)_)?mask|initial_state|use_causal_mask|return_attention_scores"
)
_REFUSED = SavedLayer("", "", custom=True)
"""Stands in for a layer that was refused, while the rest of the model is read."""


def read_architecture(
    config: Any,
    keras_version: str,
    limits: Limits,
    custom_layers: Collection[str],
    own_code: bool = False,
) -> SavedLayer:
    if not isinstance(config, dict) or not {"class_name", "config"} <= config.keys():
        raise refusals.not_a_model()
    if config["class_name"] == "Lambda" or config["class_name"] in LAYER_KINDS:
        raise refusals.not_a_model()
    if config["class_name"] not in _MODELS or not dialects.is_built_in(config):
        if own_code:
            return subclassed_model(config, _open_shape(_built_on(config)))
        raise refusals.subclassed(config["class_name"])
    require(not keras_version.startswith("1."))
    keras2 = keras_version.startswith("2.")
    overrides_training = bool(re.match(r"3\.(\d|1[0-5])\.", keras_version))
    parser = _Parser(keras2, overrides_training, limits, custom_layers, own_code)
    model = parser.read(config)
    if parser.reasons:
        raise refusals.all_of(parser.reasons)
    return model


@dataclass
class _Parser:
    keras2: bool
    overrides_training: bool
    """Whether `predict` wins over a layer's `training=True`, as it does from Keras 3.0 to 3.15."""
    limits: Limits
    custom_layers: Collection[str]
    own_code: bool
    """Whether the student's own classes and functions will be supplied."""
    counted: int = 0
    reasons: list[Refusal] = field(default_factory=list)
    """Why the model must be refused. Reading goes on after each, to find the others."""

    def read(self, entry: dict[str, Any]) -> SavedLayer:
        with self._noting_refusals():
            return self._read(entry)
        return _REFUSED

    @contextmanager
    def _noting_refusals(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal.status == "invalid":
                raise
            self.reasons.append(refusal)
        except MISREAD:
            if not self.reasons:  # Otherwise it may only follow from what was already refused.
                raise

    def _read(self, entry: dict[str, Any]) -> SavedLayer:
        self._count(1)
        saved_as, config = entry["class_name"].rpartition(">")[2], entry["config"]
        if saved_as == "Sequential" and isinstance(config, list):
            config = {"layers": config}
        if saved_as == "__lambda__" or (saved_as == "Lambda" and not self.own_code):
            raise refusals.lambda_layer(
                config.get("name", saved_as), lambda_advice(config.get("function", config))
            )
        built_in = dialects.is_built_in(entry) and saved_as == entry["class_name"]
        if not isinstance(config, dict):
            raise refusals.custom_layer(str(config))
        name = str(config.get("name") or entry.get("name") or saved_as)
        if ".." in re.split(r"[/\\]", name):
            raise refusals.unsafe(name)
        shape = next((config[key] for key in INPUT_SHAPE if config.get(key)), None)
        saved = SavedLayer(
            name,
            saved_as,
            saved_as,
            input_shape=_open_shape(shape),
            trainable=bool(config.get("trainable", True)),
            dtype=self._checked(name, "dtype", config.get("dtype"), dtype_policy),
        )
        if saved_as == "Lambda":
            return replace(saved, settings=own_lambda(saved, config), custom=True)
        # An `.h5` file names no modules, so there the instructor's class takes the name.
        if saved_as in self.custom_layers and not (built_in and "module" in entry):
            return replace(saved, settings=self._custom_settings(name, config), custom=True)
        if built_in and saved_as in ("InputLayer", "Pipeline", *_MODELS):
            self._refuse_unknown(name, config, _STRUCTURE.fullmatch)
            return saved if saved_as == "InputLayer" else self._model(saved, entry, config)
        functions = (
            self._own_functions(name, config) if built_in and saved_as in LAYER_KINDS else {}
        )
        others = {key: value for key, value in config.items() if key not in functions}
        kind, modern = dialects.modern_layer(saved_as, others, self.keras2)
        if built_in and kind in LAYER_KINDS and not dialects.is_namesake(kind, config):
            layer = self._layer(replace(saved, kind=kind), modern)
            return replace(layer, settings=layer.settings | functions)
        if built_in and kind in REFUSED:
            raise refusals.unsupported_layer(kind)
        if not self.own_code:
            raise refusals.custom_layer(saved_as)
        # The prefix keeps a student's class from passing for the built-in layer of the same name.
        settings = own_class(saved, config)
        return replace(saved, kind=f"own.{saved_as}", settings=settings, custom=True)

    def _count(self, layers: int) -> None:
        self.counted += layers
        # A model and its input are not layers to the person who set the limit.
        if self.counted > self.limits.layers + 2:
            raise refusals.too_large("layers", self.limits.layers)

    def _layer(self, saved: SavedLayer, config: dict[str, Any]) -> SavedLayer:
        if saved.traits.pass_through:
            self._refuse_unknown(saved.name, config, _RANDOMNESS.fullmatch)
            return saved
        kind, inner = LAYER_KINDS[saved.kind], {}
        for role in (*kind.inner, "activation"):
            if isinstance(config.get(role), list if role in LISTS else dict):
                held = config.pop(role)
                inner[role] = tuple(map(self.read, held if role in LISTS else [held]))
        if "activation" in inner:
            require("activation" in kind.settings)
            config["activation"] = "linear"
        if kind.wraps == "both-ways" and "backward_layer" not in inner:
            (forward,) = inner["layer"]
            turned = {**forward.settings, "go_backwards": not forward.settings["go_backwards"]}
            name = f"backward_{forward.name}"
            inner["backward_layer"] = (replace(forward, name=name, settings=turned),)
        require(all(role in inner for role in kind.inner))
        self._refuse_unknown(saved.name, config, kind.settings.__contains__)
        return replace(
            saved, settings=self._settings(saved.name, kind.settings, config), inner=inner
        )

    def _model(
        self, saved: SavedLayer, entry: dict[str, Any], config: dict[str, Any]
    ) -> SavedLayer:
        if "layers" not in config:
            raise refusals.subclassed(saved.name)
        if saved.kind in ("Sequential", "Pipeline"):
            layers = tuple(map(self.read, config["layers"]))
            if not layers:
                raise refusals.unbuilt()
            require(not any(layer.traits.merge for layer in layers))
            graph = chain_layers(layers[0].kind == "InputLayer", len(layers))
            built = config.get("build_input_shape") or _built_on(entry)
            shape = layers[0].input_shape
            if shape is None:
                shape = _open_shape(built or _built_on(config["layers"][0]))
        else:
            layers, graph = self._functional(config)
            shape = layers[graph.inputs[0].layer].input_shape
            saved = replace(saved, saved_as="Functional")
        return replace(saved, inner={"layers": layers}, wiring=graph, input_shape=shape)

    def _functional(self, config: dict[str, Any]) -> tuple[tuple[SavedLayer, ...], Wiring]:
        entries = config["layers"]
        places = {entry["name"]: place for place, entry in enumerate(entries)}
        require(len(places) == len(entries))
        layers, calls = [], []
        for entry in entries:
            saved, own = self._with_calls(entry, places)
            layers.append(saved)
            calls.append(own)
        outputs = read_ends(config["output_layers"], places)
        if isinstance(entries[outputs[0].layer]["inbound_nodes"][0], dict):
            # Keras 3 counts a nested model's construction as a call here, and nowhere else.
            outputs = tuple(
                replace(ref, call=ref.call - (layers[ref.layer].saved_as == "Functional"))
                for ref in outputs
            )
        inputs = read_ends(config["input_layers"], places)
        return tuple(layers), replace(
            connect_calls(inputs, calls, outputs),
            input_names=read_end_names(config["input_layers"], places),
            output_names=read_end_names(config["output_layers"], places),
        )

    def _with_calls(self, entry: dict[str, Any], places: Places) -> tuple[SavedLayer, list[Call]]:
        with self._noting_refusals():
            operation = dialects.operation(entry) if dialects.is_built_in(entry) else None
            saved = None if operation else self.read(entry)
            self._count(max(0, len(entry["inbound_nodes"]) - (saved is not None)))
            own = [read_call(node, places) for node in entry["inbound_nodes"] if node]
            if saved:
                return saved, [self._call(saved, call) for call in own]
            return self._operation(str(operation), entry, own)
        return _REFUSED, []

    def _call(self, saved: SavedLayer, call: Call) -> Call:
        """The same call with its tensors in order, and without options that change nothing."""
        args, options = list(call.args), dict(call.kwargs)
        # With `training=True`, batch normalisation makes an output depend on its whole batch.
        learning = (p.trainable and p.kind == "BatchNormalization" for p in saved.walk())
        if options.pop("training", None) and not self.overrides_training and any(learning):
            self.reasons.append(refusals.unknown_setting(saved.name, "training", True))
        if not saved.custom:
            for names in (_FIRST_ARGUMENT, ["value"], ["key"])[len(args) :]:
                args += [options.pop(name) for name in names if options.get(name) is not None]
            options = {k: v for k, v in options.items() if not all(map(is_inert, leaves(v)))}
            for name in options:
                if not _CALL_OPTIONS.fullmatch(name):
                    self.reasons.append(refusals.unknown_setting(saved.name, name, "..."))
        takes_state = saved.traits.recurrent or saved.traits.wraps == "both-ways"
        if takes_state and isinstance(args[0], list):
            args[0], *options["initial_state"] = args[0]
        if saved.traits.merge:
            args = [leaves(args)]
            require(saved.kind != "Subtract" or len(args[0]) == 2)
        elif saved.kind in LAYER_KINDS and not saved.custom and not saved.traits.several_inputs:
            (only,) = leaves(args[0] if saved.traits.pass_through else args)
            args, options = [only], {} if saved.traits.pass_through else options
        for leaf in leaves([args, options]):
            if not isinstance(leaf, Ref):
                plain(leaf)
        return Call(tuple(args), options)

    def _operation(
        self, name: str, entry: dict[str, Any], calls: list[Call]
    ) -> tuple[SavedLayer, list[Call]]:
        (call,) = calls
        label = str(entry["name"])
        if name == "resize":
            (pictures,) = leaves(call.args)
            allowed, given = LAYER_KINDS["Resizing"].settings, dialects.resizing_config(entry, call)
            self._refuse_unknown(label, given, allowed.__contains__)
            resizing = SavedLayer(label, "Resizing", settings=self._settings(label, allowed, given))
            return resizing, [Call((pictures,))]
        call, given = dialects.bind(name, entry, call)
        settings = self._settings(label, OPERATIONS[name].settings, given)
        return SavedLayer(label, f"ops.{name}", settings=settings), [call]

    def _refuse_unknown(
        self, layer: str, config: dict[str, Any], known: Callable[[str], object]
    ) -> None:
        for key, value in config.items():
            ignored = key in COMMON or is_inert(value) or _TRAINING_ONLY.fullmatch(key)
            if not (known(key) or ignored):
                self.reasons.append(refusals.unknown_setting(layer, key, value))

    def _own_functions(self, layer: str, config: dict[str, Any]) -> dict[str, Any]:
        """The settings that hold a function of the student's."""
        names = {
            key: name for key in _FUNCTIONS if (name := dialects.own_function(config.get(key)))
        }
        if self.own_code:
            return {key: own_function(layer, config[key]) for key in names}
        self.reasons += [refusals.custom_function(layer, *each) for each in names.items()]
        return dict.fromkeys(names, "linear")

    def _settings(
        self, layer: str, allowed: Mapping[str, Setting], config: dict[str, Any]
    ) -> dict[str, Any]:
        return {
            key: self._checked(layer, key, config.get(key, setting.default), setting.check)
            for key, setting in allowed.items()
        }

    def _custom_settings(self, layer: str, config: dict[str, Any]) -> dict[str, Any]:
        return {
            key: self._checked(layer, key, value, plain)
            for key, value in config.items()
            if key not in COMMON and not (isinstance(value, dict) and _TRAINING_ONLY.fullmatch(key))
        }

    def _checked(self, layer: str, key: str, value: Any, check: Checker) -> Any:
        try:
            return check(decode(value))
        except MISREAD:
            self.reasons.append(refusals.unknown_setting(layer, key, value))
            return None


def _built_on(entry: dict[str, Any]) -> Any:
    return (entry.get("build_config") or {}).get("input_shape")


def _open_shape(batch_shape: Any) -> OpenShape | None:
    return tuple(map(optional(size), decode(batch_shape)[1:])) if batch_shape else None
