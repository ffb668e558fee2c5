"""The fast engine: a `Network` as an ONNX graph, run by ONNX Runtime without TensorFlow."""

from grader.inference.onnx_engine.engine import OnnxEngine
from grader.inference.onnx_engine.graph import Unsupported

__all__ = ["OnnxEngine", "Unsupported"]
