"""From a spec and its lesson to what students receive: a notebook, data and the self-check."""

from grader.handout.build import Handout, build
from grader.handout.publish import release

__all__ = ["Handout", "build", "release"]
