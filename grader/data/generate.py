"""Running an assignment's generator."""

import hmac
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from grader.data.classes import class_numbers
from grader.data.pool import as_inputs, as_labels
from grader.data.split import Tickets, set_sizes
from grader.dataset import Examples
from grader.errors import UsageError
from grader.spec import Assignment


def generate(path: Path, assignment: Assignment, secret: bytes) -> dict[str, Examples]:
    """Call `generate(rng, rows)` once for each set.

    `rows` are the set's share of the numbers below the total. Each set has a generator with an
    unrelated seed, so working out the state behind the public examples gives no others away.
    """
    data = assignment.data
    counts = (data.train or 0, data.validation, data.held_out, data.practice)
    total = data.examples or int(sum(counts))

    def keyed(purpose: object) -> bytes:
        return hmac.digest(secret, f"generate:{assignment.id}:{purpose}".encode(), "sha256")

    numbers = np.array(sorted(range(total), key=keyed))
    sizes = {"train": total} if data.public else set_sizes(data, total)
    sets, seen = {}, np.empty(0, np.uint64)
    for name, size in reversed(sizes.items()):  # Training first: a repeat leaves the later set.
        rows, numbers = np.sort(numbers[:size]), numbers[size:]
        made = _call(path, np.random.default_rng(int.from_bytes(keyed(name))), rows)
        x = as_inputs(made[0], data.shape, path)
        y = as_labels(made[1], assignment.task, path)
        if not len(x) == len(y) == size:
            raise UsageError(
                f"{path}: asked for {size} examples, got {len(x)} and {len(y)} labels."
            )
        examples = Examples(x, class_numbers(y, assignment) if assignment.classes else y)
        tickets = Tickets.draw(secret, examples)
        sets[name] = tickets.seated(examples, np.flatnonzero(~np.isin(tickets.rank, seen)))
        seen = np.concatenate([seen, tickets.rank])
    if data.public:
        return dict.fromkeys(("train", "validation", "held_out"), sets["train"])
    return sets


def _call(path: Path, *arguments: Any) -> tuple[Any, Any]:
    module = ModuleType("generator")
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        function: Callable[..., Any] = module.generate
        x, y = function(*arguments)
        return np.asarray(x), np.asarray(y)
    except Exception as error:  # The instructor's code can raise anything.
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UsageError(
            f"{place}: {type(error).__name__}: {error}. A generator defines "
            f"`generate(rng, rows)`, which returns the inputs and the labels."
        ) from error
