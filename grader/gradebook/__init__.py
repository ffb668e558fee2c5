"""The course's records in SQLite: students, attempts, marks set by hand, and stored predictions."""

from grader.gradebook.book import Attempt, Book, Extension, Mark
from grader.gradebook.database import Database, open_database
from grader.gradebook.store import Store, StoredModel

__all__ = [
    "Attempt",
    "Book",
    "Database",
    "Extension",
    "Mark",
    "Store",
    "StoredModel",
    "open_database",
]
