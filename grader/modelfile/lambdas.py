"""What can be told of a `Lambda` layer's function: advice that fits it, and its outline.

Its saved bytes are never run or given to `marshal`. Only names, constants and arithmetic signs are
read from them, as plain data.
"""

import base64
import struct
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from grader.base.i18n import Message
from grader.modelfile.saved import leaves
from grader.modelfile.settings import require

_SAMPLING = ("random_normal", "normal", "sampling")
_REPLACEMENTS = {
    "preprocess_input": "x = preprocess_input(x)",
    "l2_normalize": "keras.layers.UnitNormalization()",
    "expand_dims": "keras.layers.Reshape((-1, 1))",
    "squeeze": "keras.layers.Reshape(...)",
    "reshape": "keras.layers.Reshape(...)",
    "resize": "keras.layers.Resizing(height, width)",
    "one_hot": 'keras.layers.CategoryEncoding(count, "one_hot")',
    "transpose": "keras.layers.Permute(...)",
    "concat": "keras.layers.Concatenate()",
    "softmax": "keras.layers.Softmax()",
    "reduce_mean": "x = keras.ops.mean(x, axis=...)",
    "reduce_sum": "x = keras.ops.sum(x, axis=...)",
    "reduce_max": "x = keras.ops.max(x, axis=...)",
    **{name: f"x = keras.ops.{name}(x)" for name in ("abs", "exp", "log", "sqrt", "square")},
    **{name: f"x = keras.ops.{name}(x, axis=...)" for name in ("mean", "sum")},
}


def lambda_advice(function: Any) -> Message:
    """`function` is the layer's setting of that name, as the file has it."""
    texts = [leaf for leaf in leaves(function) if isinstance(leaf, str)]
    code = saved_bytes(max(texts, key=len, default=""))

    def mentions(name: str) -> bool:  # Python saves a name just after its length.
        return name in texts or bytes([len(name)]) + name.encode() in code

    if any(map(mentions, _SAMPLING)):
        return Message(
            "It seems to draw random numbers, as a variational autoencoder does in training. Save "
            "a model that passes the mean on in its place."
        )
    found = [name for name in _REPLACEMENTS if mentions(name)]
    if len(found) == 1:
        return Message(
            "It seems to call `{function}`. Write `{code}` in its place, and save the model again.",
            {"function": found[0], "code": _REPLACEMENTS[found[0]]},
        )
    if found or any(map(mentions, ("tf", "K", "keras", "ops"))):
        return Message(
            "Write the same steps directly on the tensors of a Functional model, with the "
            "functions in `keras.ops`, and save the model again."
        )
    return Message(
        "If it multiplies or adds a constant, as `lambda x: x * 100` does, write "
        "`keras.layers.Rescaling(100)` in its place. Other arithmetic and slices can be written "
        "directly on the tensors of a Functional model. Then save the model again."
    )


def saved_bytes(text: str) -> bytes:
    with suppress(ValueError):
        return base64.b64decode(text)
    return b""


@dataclass(frozen=True)
class FunctionOutline:
    """What a short function keeps in every release of Python, though its bytecode differs."""

    arguments: int
    names: tuple[str, ...]
    constants: tuple[str, ...]
    arithmetic: tuple[str, ...]
    """Each sign in order, followed by `c` where its right side is a constant."""


_OLD_SIGNS = {19: "**", 20: "*", 22: "%", 23: "+", 24: "-", 26: "//", 27: "/"}
_NEW_SIGNS = {0: "+", 2: "//", 5: "*", 6: "%", 8: "**", 10: "-", 11: "/"}
_OPCODES = {151: (122, 100, 11), 149: (45, 83, 41)}
"""By the `RESUME` that starts a function in Python 3.11 and 3.12, or in 3.13: the numbers of
`BINARY_OP`, `LOAD_CONST` and `UNARY_NEGATIVE`."""


def outline(code: bytes) -> FunctionOutline | None:
    """None for a function that holds another, and for bytes in an unknown form."""
    with suppress(ValueError, LookupError, TypeError, struct.error, RecursionError):
        # Python 3.8 to 3.10 write one more number before the instructions.
        values = _Values(code, 21 if code[21] & 0x7F == ord("s") else 25, [None] * (code[0] >> 7))
        instructions, constants, names = values.next(), values.next(), values.next()
        # Releases differ in whether they keep a None that nothing uses.
        kept = tuple(repr(value) for value in constants if value is not None)
        return FunctionOutline(code[1], tuple(map(str, names)), kept, _arithmetic(instructions))
    return None


def _arithmetic(instructions: bytes) -> tuple[str, ...]:
    binary, constant, negative = _OPCODES.get(instructions[0], (None, 100, 11))
    steps = [(op, n) for op, n in zip(instructions[::2], instructions[1::2], strict=True) if op]
    signs = []
    for (before, _), (op, number) in pairwise(steps):
        sign = _OLD_SIGNS.get(op) if binary is None else op == binary and _NEW_SIGNS.get(number)
        if sign or op == negative:
            signs.append((sign or "negative") + "c" * (before == constant))
    return tuple(signs)


@dataclass
class _Values:
    """Reads numbers, text and tuples as Python writes them. Anything else is a `LookupError`."""

    data: bytes
    position: int
    seen: list[Any]

    def next(self) -> Any:
        tag, place = self._take(1)[0], len(self.seen)
        if is_shared := tag & 0x80:
            self.seen.append(None)
        value = self._value(chr(tag & 0x7F))
        if is_shared:
            self.seen[place] = value
        return value

    def _value(self, kind: str) -> Any:
        if kind in "ig":
            return self._number("<i" if kind == "i" else "<d")
        if kind == "r":
            value = self.seen[self._number("<I")]
            require(not isinstance(value, tuple) or len(repr(value)) < 1000)
            return value
        if kind == ")":
            return tuple(self.next() for _ in range(self._number("B")))
        if kind in "szZaAut":
            text = self._take(self._number("B" if kind in "zZ" else "<I"))
            return text if kind == "s" else text.decode()
        return {"N": None, "T": True, "F": False, ".": ...}[kind]

    def _number(self, layout: str) -> Any:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))[0]

    def _take(self, count: int) -> bytes:
        self.position += count
        return self.data[self.position - count : self.position]
