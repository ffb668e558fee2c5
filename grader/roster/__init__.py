"""People and teams: reading a class list, and the one rule for who is the same person."""

from grader.roster.classlist import ClassSheet, heading, read_class_sheet, read_roster
from grader.roster.identity import (
    Directory,
    folder_questions,
    identify,
    link,
    merged,
    same_person,
    words,
)
from grader.roster.matching import Enrolment, Matches, enrol, match

__all__ = [
    "ClassSheet",
    "Directory",
    "Enrolment",
    "Matches",
    "enrol",
    "folder_questions",
    "heading",
    "identify",
    "link",
    "match",
    "merged",
    "read_class_sheet",
    "read_roster",
    "same_person",
    "words",
]
