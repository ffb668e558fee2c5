"""`assignment.toml` as a frozen, validated `Assignment`."""

from grader.spec.assignment import Assignment
from grader.spec.load import load_assignment

__all__ = ["Assignment", "load_assignment"]
