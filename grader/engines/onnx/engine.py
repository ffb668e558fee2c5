"""Running a `Network` on ONNX Runtime."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from grader.base.model import Arrays, count_examples
from grader.engines import PREDICT_BATCH
from grader.engines.onnx.translation import Program
from grader.modelfile.network import Network

# Read when the library loads. Without it the runtime starts a thread that reports to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

_MB = 1 << 20
_CACHE = 3 * _MB // 4
"""A layer's output for one batch stays in a core's own cache up to about this many bytes."""
_FATAL_ONLY = 4
_MOST_THREADS = 8
_WORTH_SHARING = 0.05
"""A second core is used only for more than this many seconds of work."""


class OnnxEngine:
    """The constructor raises `Unsupported`. The runtime's session is made on first use."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._program = Program(network)
        self._batch = _batch_size(self._program)

    def run(self, inputs: Arrays, cores: int = 1) -> Arrays:
        """Each batch runs on one thread, so the outputs do not depend on the number of `cores`."""
        session, count = self._session, count_examples(inputs)
        program = self._program
        outputs = {
            name: np.empty((count, *y.shape), np.float32) for name, y in program.outputs.items()
        }

        def run_batch(start: int) -> None:
            rows = slice(start, start + self._batch)
            results = session.run(None, program.feed([array[rows] for array in inputs.values()]))
            for array, result in zip(outputs.values(), results, strict=True):
                array[rows] = result

        began = time.thread_time()
        run_batch(0)
        rest = range(self._batch, count, self._batch)
        if cores > 1 and (time.thread_time() - began) * len(rest) > _WORTH_SHARING:
            # Threads take more memory, and whether a model fits must not depend on idle cores.
            with suppress(Exception), ThreadPoolExecutor(min(cores, _MOST_THREADS)) as threads:
                list(threads.map(run_batch, rest))
                return outputs
        for start in rest:
            run_batch(start)
        return outputs

    @cached_property
    def _session(self) -> Any:
        graph = self._program.graph
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        options.enable_mem_pattern = False  # It would allocate every buffer a second time.
        if "Conv" not in graph.operators:  # Optimising would take longer than running.
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            if "Scan" not in graph.operators:  # A loop would pack its weights anew at every step.
                options.add_session_config_entry("session.disable_prepacking", "1")
        self._weights = [ort.OrtValue.ortvalue_from_numpy(w) for w in graph.weights.values()]
        options.add_external_initializers(list(graph.weights), self._weights)
        model = graph.serialised(list(self._program.outputs.values()))
        return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)


def _batch_size(program: Program) -> int:
    """Dense layers alone are quickest on a large batch, and others on one that fits the cache."""
    graph, example = program.graph, 4 * program.network.widest
    if program.pads_each_batch:
        return PREDICT_BATCH
    if "Scan" in graph.operators:  # A loop holds only one step's values.
        quickest = 256
    elif "Conv" in graph.operators:
        kernel = max((weight.nbytes for weight in graph.weights.values()), default=0)
        quickest = min(32, max(4, max(kernel, _CACHE) // example))
    elif graph.operators & {"MatMul", "FusedMatMul"}:
        quickest = min(128, max(16, 2 * _CACHE // example))
    else:
        quickest = 1024
    return max(1, min(quickest, 16 * _MB // example))
