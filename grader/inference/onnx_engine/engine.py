"""Running a graph on ONNX Runtime."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.inference.onnx_engine.graph import Graph
from grader.inference.onnx_engine.translate import translate
from grader.modelfile.network import Network

# Read when the library loads. Without it the runtime starts a thread that reports to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

_MB = 1 << 20
_FATAL_ONLY = 4
_MOST_THREADS = 8
_WORTH_SHARING = 0.05
"""Seconds of work from which a second core repays its thread and buffers."""


class OnnxEngine:
    """Raises `Unsupported` at once; the costlier session is made when it is first needed."""

    def __init__(self, network: Network) -> None:
        self._graph, self._output = translate(network)
        self._batch = _batch_size(network, self._graph)

    def run(self, x: NDArray[np.float32], cores: int = 1) -> NDArray[np.float32]:
        """Each batch is the same, and run by one thread, however many `cores` share the work."""
        session, name = self._session, self._graph.input.name
        outputs = np.empty((len(x), *self._output.shape), np.float32)

        def run_batch(start: int) -> None:
            rows = slice(start, start + self._batch)
            outputs[rows] = session.run(None, {name: x[rows]})[0]

        began = time.thread_time()
        run_batch(0)
        rest = range(self._batch, len(x), self._batch)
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
        graph = self._graph
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        options.enable_mem_pattern = False  # It would allocate every buffer a second time.
        if "Conv" not in graph.operators:  # A few large batches repay no preparation.
            options.add_session_config_entry("session.disable_prepacking", "1")
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._weights = [ort.OrtValue.ortvalue_from_numpy(w) for w in graph.weights.values()]
        options.add_external_initializers(list(graph.weights), self._weights)
        model = graph.serialised(self._output)
        return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)


def _batch_size(network: Network, graph: Graph) -> int:
    """Convolutions like a batch that stays in the cache; a large kernel likes to be read seldom."""
    shapes = [network.input_shape, *(shape for n in network.nodes for shape in n.shapes or ())]
    example = 4 * max(map(prod, shapes))
    if "Conv" not in graph.operators:
        return max(1, min(1024, 16 * _MB // example))
    kernel = max((weight.nbytes for weight in graph.weights.values()), default=0)
    return max(1, min(32, min(max(kernel, 4 * _MB), 32 * _MB) // example))
