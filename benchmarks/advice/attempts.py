"""Beginners' attempts, as the code that they would write. All of them are our own recipes.

Each assignment's attempts alternate between two parts. Only the first part's results were read
while the advice was written. `docs/measurements.md` gives the results for each.
"""

from dataclasses import dataclass, replace

from grader.spec.data import Convention


@dataclass(frozen=True)
class Attempt:
    assignment: str
    layers: tuple[str, ...]
    """The code for each layer after the input."""
    epochs: int
    optimizer: str = '"adam"'
    loss: str = '"sparse_categorical_crossentropy"'
    batch: int = 32
    rows: int | None = None
    """The student trains on only this many examples."""
    convention: Convention | None = None
    """The student prepared the inputs in this way, and not as the notebook does."""
    fit_arguments: str = ""
    own_loop: bool = False
    """The student wrote the training loop, so the saved model was never compiled."""


def dense(units: int, activation: str | None = "relu") -> str:
    argument = f', activation="{activation}"' if activation else ""
    return f"keras.layers.Dense({units}{argument})"


def _hidden(*widths: int, activation: str | None = "relu") -> tuple[str, ...]:
    return tuple(dense(width, activation) for width in widths)


def _pairs(*filters: int) -> tuple[str, ...]:
    pair = 'keras.layers.Conv2D({}, 3, activation="relu")', "keras.layers.MaxPooling2D()"
    return tuple(layer.format(count) for count in filters for layer in pair)


def _adam(rate: float) -> str:
    return f"keras.optimizers.Adam({rate})"


_FLATTEN = "keras.layers.Flatten()"


def _mnist() -> list[Attempt]:
    def attempt(hidden: tuple[str, ...], epochs: int, last: str | None = "softmax", **more):
        return Attempt("mnist", (_FLATTEN, *hidden, dense(10, last)), epochs, **more)

    return [
        attempt(_hidden(128), 5, rows=6000),
        attempt(_hidden(64, 64), 4, rows=8000),
        attempt(_hidden(128), 2, optimizer='"sgd"', batch=64),
        attempt(_hidden(64), 2, optimizer='"adadelta"', batch=64),
        attempt(_hidden(64, 32), 3, optimizer=_adam(0.1), rows=20_000),
        attempt(_hidden(128), 2, optimizer=_adam(0.03), rows=20_000),
        attempt(_hidden(64, activation=None), 2, batch=64),
        attempt(_hidden(64), 2, last=None, rows=20_000),
        attempt(_hidden(128), 30, rows=500),
        attempt((), 3, rows=10_000),
        attempt(_hidden(32), 1, batch=512),
        attempt(_hidden(64), 2, loss='"mse"', rows=20_000),
    ]


def _trains() -> list[Attempt]:
    def attempt(before: tuple[str, ...], hidden: tuple[str, ...], epochs: int, **more):
        return Attempt("trains", (*before, _FLATTEN, *hidden, dense(4, "softmax")), epochs, **more)

    return [
        attempt((), _hidden(64), 10, optimizer=_adam(0.0003)),
        attempt((), _hidden(128, 64), 8),
        attempt((), _hidden(32), 2),
        attempt((), (), 6),
        attempt(_pairs(8, 16), _hidden(32), 8),
        attempt(_pairs(8), _hidden(32), 3),
        attempt((), _hidden(32), 10, optimizer=_adam(0.05)),
        attempt(_pairs(8, 8), _hidden(16), 8, optimizer='"sgd"'),
    ]


def _iris() -> list[Attempt]:
    def attempt(hidden: tuple[str, ...], epochs: int, **more):
        return Attempt("iris", (*hidden, dense(3, "softmax")), epochs, **more)

    return [
        attempt((), 10, optimizer='"sgd"'),
        attempt(_hidden(8), 5, optimizer='"sgd"'),
        attempt(_hidden(16), 10),
        attempt(_hidden(10, 10), 15),
        attempt(_hidden(16), 150, optimizer=_adam(0.01), convention="raw"),
        attempt(_hidden(8), 200, optimizer=_adam(0.01), convention="min-max"),
        attempt(_hidden(2, activation="sigmoid"), 50),
        attempt(_hidden(8, activation=None), 20),
    ]


def _iris_mlp() -> list[Attempt]:
    layers = (*_hidden(20, 20), "keras.layers.Dropout(0.5)", dense(3, "softmax"))
    usual = Attempt("iris-mlp", layers, 5, batch=64)
    return [
        usual,
        replace(usual, epochs=30),
        replace(usual, epochs=80, optimizer='"sgd"'),
        replace(usual, epochs=80, optimizer=_adam(0.0001)),
        replace(usual, epochs=80, optimizer=_adam(1.0)),
        replace(usual, epochs=100, optimizer=_adam(0.01), convention="raw"),
    ]


def _regression(name: str, hidden: tuple[str, ...], epochs: int, last: str | None = None, **more):
    return Attempt(name, (*hidden, dense(1, last)), epochs, loss='"mse"', batch=16, **more)


def _curve() -> list[Attempt]:
    quick = {"optimizer": _adam(0.01)}
    return [
        _regression("curve", (), 100, **quick),
        _regression("curve", _hidden(1, activation="sigmoid"), 200, **quick),
        _regression("curve", _hidden(8, 8, activation=None), 100, **quick),
        _regression("curve", _hidden(16), 100, last="sigmoid", **quick),
        _regression("curve", _hidden(4, activation="sigmoid"), 100, optimizer='"sgd"'),
        _regression("curve", _hidden(16, activation="tanh"), 20),
        _regression("curve", _hidden(32, 32), 5),
        _regression("curve", _hidden(16, 16), 100, optimizer=_adam(0.5)),
        _regression("curve", _hidden(32), 100, last="relu", **quick),
        _regression("curve", _hidden(2), 300),
    ]


def _covid() -> list[Attempt]:
    quick = {"optimizer": _adam(0.005)}
    return [
        _regression("covid", _hidden(8), 100, **quick),
        _regression("covid", _hidden(64), 100),
        _regression("covid", _hidden(32, 32), 20),
        _regression("covid", _hidden(32, 32, 32), 100, optimizer='"sgd"'),
        _regression("covid", _hidden(64, 64), 100, optimizer=_adam(0.2)),
        _regression("covid", _hidden(16, 16, activation="sigmoid"), 100, **quick),
        _regression("covid", _hidden(32, 32, 32), 100, convention="raw"),
        _regression("covid", _hidden(32, 32), 100, last="softmax", **quick),
        _regression("covid", _hidden(4, 4), 400, **quick),
        _regression("covid", _hidden(32), 500, **quick),
    ]


def _fire_theft() -> list[Attempt]:
    def attempt(epochs: int, rate: float, momentum: float = 0.0, loss: str = '"mse"'):
        optimizer = f"keras.optimizers.SGD({rate}, {momentum})"
        line = ('keras.layers.Dense(1, kernel_initializer="zeros")',)
        return Attempt("fire-theft", line, epochs, optimizer, loss, batch=64, own_loop=True)

    return [
        attempt(100, 0.001),
        attempt(500, 0.001),
        attempt(3000, 0.001, 0.9, "keras.losses.Huber(5.0)"),
        attempt(5000, 0.001, 0.9, "keras.losses.Huber(1.0)"),
        attempt(1000, 0.0001),
        attempt(30, 0.001, 0.9),
    ]


_GROUPS = [_iris(), _iris_mlp(), _curve(), _covid(), _fire_theft(), _mnist(), _trains()]
PARTS = {
    "tuning": [attempt for group in _GROUPS for attempt in group[::2]],
    "untouched": [attempt for group in _GROUPS for attempt in group[1::2]],
}
