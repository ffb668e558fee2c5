"""Tables as people save them."""

from grader.tables.rows import read_rows

__all__ = ["read_rows"]
