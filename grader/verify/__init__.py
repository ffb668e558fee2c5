"""Running an assignment's solution and wrong attempts through the real grader."""

from grader.verify.run import verify
from grader.verify.verification import Verification

__all__ = ["Verification", "verify"]
