"""What the grader holds of a worker, however that was started."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from grader.inference.channel import Channel, Header

if TYPE_CHECKING:
    from grader.inference.shared import Block


class Process(ABC):
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.greeting: Header = {}
        """Its `pid`, and for a reused worker the `seconds` and `memory` that it started with."""

    @abstractmethod
    def ask(self, block: Block, cores: int) -> None:
        """Send a request to predict."""

    @abstractmethod
    def kill(self) -> None:
        """Safe from any thread. Whoever is waiting for a reply then finds the channel closed."""

    @abstractmethod
    def release(self, healthy: bool) -> None:
        """The submission is done with."""
