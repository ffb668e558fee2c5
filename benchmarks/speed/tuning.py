"""Finds the tuned script's quickest setting for a class: `python -m benchmarks.speed.tuning CLASS`.

Every mode is tried on the class's first few models, with the whole held-out set. Batch sizes are
then tried, up and down until they get slower, for each mode that came near the best.

A trial runs in a newly forked process like the script's workers, and its cost is processor time,
which other work on the machine disturbs least. It first handles one more model untimed, so that
what a worker pays once is not taken for a cost of every model.

Workers that run side by side compete for memory, which a trial does not show. So the script itself
is then timed with each setting that came close, and the quickest wins. The results are kept in the
work folder under `settings/`; delete them to search again.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.speed.classes import CLASSES, WORK, class_folder, inputs_file
from benchmarks.speed.measure import Run, measure

MODES = ("eager", "predict_on_batch", "predict", "graph", "xla")
FIRST_BATCH = 128
BATCHES = (8, 32, 128, 512, 2048, 10_000)
MODELS = 5
NEAR = 1.6
"""How many times slower than the best a mode may be, and still have its batch sizes tried."""
NEAR_EAGER = 4
"""The same for eager calls, whose cost for each batch is high, so that they gain the most."""
FINALIST = 1.12
"""How many times slower than the best a trial may be, and still be timed on the whole class."""

Setting = tuple[str, int]


def quickest(name: str) -> Setting:
    """The mode and batch size. The search has a process of its own, to keep TensorFlow out."""
    finals = f"{name}-finals"
    if not _results_file(finals).exists():
        if not _results_file(name).exists():
            subprocess.run([sys.executable, "-m", "benchmarks.speed.tuning", name], check=True)
        trials = _load(name)
        finalists = [s for s in trials if trials[s] <= FINALIST * min(trials.values())]
        _save(finals, {setting: run_script(name, setting).seconds for setting in finalists})
    seconds = _load(finals)
    return min(seconds, key=seconds.__getitem__)


def run_script(name: str, setting: Setting) -> Run:
    script, inputs = Path(__file__).with_name("tuned.py"), inputs_file(CLASSES[name].assignment)
    return measure([sys.executable, script, class_folder(name), inputs, *setting], WORK)


def _results_file(name: str) -> Path:
    return WORK / "settings" / f"{name}.json"


def _load(name: str) -> dict[Setting, float]:
    rows = json.loads(_results_file(name).read_text())
    return {(row["mode"], row["batch"]): row["seconds"] for row in rows}


def _save(name: str, seconds: dict[Setting, float]) -> None:
    rows = [{"mode": m, "batch": b, "seconds": round(s, 4)} for (m, b), s in seconds.items()]
    _results_file(name).parent.mkdir(exist_ok=True)
    _results_file(name).write_text(json.dumps(rows, indent=1))


def search(paths: list[Path], inputs: Path) -> dict[Setting, float]:
    from benchmarks.speed import tuned  # noqa: F401  Imported once, before the forks.

    examples = len(np.load(inputs, mmap_mode="r"))
    batches = sorted({min(batch, examples) for batch in BATCHES})
    seconds: dict[Setting, float] = {}

    def cost(mode: str, batch: int) -> float:
        if (mode, batch) not in seconds:
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as worker:
                seconds[mode, batch] = worker.submit(_trial, paths, inputs, mode, batch).result()
        return seconds[mode, batch]

    first = min(FIRST_BATCH, examples)
    for mode in sorted(MODES, key=lambda mode: cost(mode, first)):
        if cost(mode, first) > (NEAR_EAGER if mode == "eager" else NEAR) * min(seconds.values()):
            continue
        middle = batches.index(first)
        for direction in (batches[middle:], batches[middle::-1]):
            for previous, batch in pairwise(direction):
                if cost(mode, batch) > cost(mode, previous):
                    break
    return seconds


def _trial(paths: list[Path], inputs: Path, mode: str, batch: int) -> float:
    from benchmarks.speed.tuned import predict

    x = np.load(inputs)
    predict(paths[0], x[:batch], mode, batch)
    began = time.process_time()
    for path in paths[1:]:
        predict(path, x, mode, batch)
    return time.process_time() - began


if __name__ == "__main__":
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    name = sys.argv[1]
    models = sorted(class_folder(name).iterdir())[: MODELS + 1]
    _save(name, search(models, inputs_file(CLASSES[name].assignment)))
