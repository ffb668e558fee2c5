"""Checking what a worker says. A file may have taken it over, so none of it is believed as is."""

from dataclasses import asdict
from functools import cache
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from grader.errors import GraderError, Refusal, WorkerError
from grader.i18n import Message
from grader.inference.channel import Header, Payload
from grader.limits import Limits
from grader.model import Shape, Summary

if TYPE_CHECKING:
    from pydantic import TypeAdapter

LARGEST_FINGERPRINT = 4 << 20


def out_of_time(limits: Limits) -> Refusal:
    message = Message(
        "Your model needed more than the {seconds} seconds of processor time that are allowed. "
        "Use fewer or smaller layers, or ask your instructor to raise the limit.",
        {"seconds": limits.cpu_seconds},
    )
    return Refusal("review", "out-of-time", message)


def out_of_memory(limits: Limits) -> Refusal:
    message = Message(
        "Your model needed more than the {megabytes} MB of memory that are allowed. "
        "Use fewer or smaller layers, or ask your instructor to raise the limit.",
        {"megabytes": limits.memory_mb},
    )
    return Refusal("review", "out-of-memory", message)


def failure_reply(error: Exception) -> Header:
    if isinstance(error, Refusal):
        return {"refusal": [error.status, error.code, asdict(error.message)]}
    if isinstance(error, WorkerError):
        return {"error": str(error)}
    return {"error": f"The worker failed: {type(error).__name__}: {error}"}


def raise_if_failed(reply: Header) -> None:
    if "error" in reply:
        raise WorkerError(str(reply["error"])[:1000])
    if "refusal" in reply:
        fields = tuple[Literal["invalid", "review"], str, Message]
        raise Refusal(*_validated(fields, reply["refusal"]))


def leaves_worker_fit(failure: GraderError) -> bool:
    """Whether a worker that reported this may be given another submission."""
    return isinstance(failure, Refusal) and failure.code not in ("out-of-time", "out-of-memory")


def summary_in(reply: Header) -> Summary:
    summary: Summary = _validated(Summary, reply.get("summary"))
    if any(size < 0 for size in (*summary.input_shape, *summary.output_shape)):
        raise WorkerError("The worker described a model with a negative size.")
    return summary


def output_bytes(shape: Shape, limits: Limits) -> int:
    """The size of the answers to come. The grader has to hold them, so they are limited too."""
    size = 4 * prod(shape)
    if size > limits.memory_mb << 20:
        raise out_of_memory(limits)
    return size


def outputs_in(payload: Payload, shape: Shape) -> NDArray[np.float32]:
    if len(payload) != 4 * prod(shape):
        raise WorkerError(f"The worker sent {len(payload)} bytes for outputs of shape {shape}.")
    return np.frombuffer(payload, np.float32).reshape(shape)


def _validated(kind: Any, value: object) -> Any:
    try:
        return _adapter(kind).validate_python(value)
    except ValueError:
        raise WorkerError("The worker sent a malformed reply.") from None


@cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # Workers use this module too, and have no need of pydantic.

    return TypeAdapter(kind)
