"""Whole-process timings of the grader, beside the scripts that an instructor would write."""
