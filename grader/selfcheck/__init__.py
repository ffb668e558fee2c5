"""What runs on a student's machine. It ships in each handout, with the modules that it imports."""

from grader.selfcheck.lab import Lab

__all__ = ["Lab"]
