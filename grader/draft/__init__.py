"""Drafting a new assignment from an instructor's own data."""

from grader.draft.folder import draft

__all__ = ["draft"]
