"""From a class's standings to the files that an LMS imports. Nothing here computes a grade."""

from grader.lms.exports import Export, export

__all__ = ["Export", "export"]
