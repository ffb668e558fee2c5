"""Google Forms: the Drive folder of a file question. It takes no marks back.

A file is named `<the student's name for it> - <the account's display name>.<extension>`.
"""

import re
from collections import Counter

from grader.lms.downloads import Download, Folder, ParsedName, fits, is_work, sort_by_student
from grader.roster.identity import DIFFERENT, SAME
from grader.roster.questions import Choice, Question
from grader.roster.student import Student

_FOLDER = "(File responses)"
_NAMESAKES = "forms-names"
_NAME = re.compile(
    r"(.+) - (.+?)((?:\.(?:weights|keras|h5|tar|json)(?: ?\(\d+\))?)*\.\w{1,11}|)",
    re.DOTALL | re.IGNORECASE,
)
_COPY_NUMBER = re.compile(r" ?\(\d+\)$")


def read(folder: Folder) -> Download | None:
    if not (fits(folder, _parse, strays=1) and (_FOLDER in folder.name or _names_people(folder))):
        return None
    # Forms gives no ids, so two models under one name may be from two people.
    models = Counter(_sender(name) for name in folder.tops if is_work(name) and _sender(name))
    answer, apart, unclear = folder.known.answers.get(_NAMESAKES), set(), set()
    for name in (name for name, count in models.items() if count > 1):
        listed = len(folder.known.directory.namesakes(Student(name, name)))
        if listed > 1 or (not listed and answer == DIFFERENT):
            apart.add(name)
        elif not listed and answer != SAME:
            unclear.add(name)

    def parse(name: str) -> ParsedName | None:
        return None if _sender(name) in unclear else _parse(name, _sender(name) in apart)

    download = sort_by_student("forms", folder, parse)
    if unclear:
        return download.asking(
            _namesakes(sorted(unclear)), lambda e: _sender(e.parts[0]) in unclear
        )
    return download


def _parse(name: str, apart: bool = False) -> ParsedName | None:
    """With `apart`, the id tells this file from those of the sender's namesakes."""
    if _FOLDER in name or not (match := _NAME.fullmatch(name)):
        return None
    stem, person = match[1], _COPY_NUMBER.sub("", match[2])
    copy = match[2].removeprefix(person)
    student = Student(f"{stem} - {match[2]}" if apart else person, person, "forms")
    return ParsedName(student, stem + copy + match[3])


def _sender(name: str) -> str:
    return found.student.name if (found := _parse(name)) else ""


def _namesakes(names: list[str]) -> Question:
    return Question(
        _NAMESAKES,
        f"There are several models under the name {', '.join(names[:5])}"
        f"{' and others' * (len(names) > 5)}, and Google Forms gives no ids. Is each name one "
        f"person? A roster answers this name by name.",
        tuple(names),
        (
            Choice(SAME, "Yes, no two students have the same name"),
            Choice(DIFFERENT, "No, grade each of these files as another student's"),
        ),
    )


def _names_people(folder: Folder) -> bool:
    """Whether the people stand after the dash, as in `net - Ana`, and not before: `Ana - Lab 3`.

    A name with generic words on both sides, such as `net - Iris`, counts for neither.
    """
    pairs = [
        (m[1], m[2]) for name in folder.files if is_work(name) and (m := _NAME.fullmatch(name))
    ]
    if any(_COPY_NUMBER.sub("", after).lower() == "copy" for _, after in pairs):
        return False
    first = {before for before, _ in pairs if not folder.is_generic(before)}
    last = {after for _, after in pairs if not folder.is_generic(after)}
    senders = {after for _, after in pairs}
    reversed_ = {before for before, after in pairs if before in first and after not in last}
    return len(last) > len(reversed_) and len(senders) >= max(len(first), 1 + folder.enclosed)
