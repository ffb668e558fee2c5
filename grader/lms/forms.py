"""Google Forms: the Drive folder of a file question. It takes no marks back.

A file is named `<the student's name for it> - <the account's display name>.<extension>`.
"""

import re
from collections import Counter
from dataclasses import replace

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
    senders = [found.student for name in folder.tops if is_work(name) and (found := _parse(name))]
    models, by_sender = Counter(s.name for s in senders), Counter(s.id for s in senders)
    answer, apart, unclear = folder.known.answers.get(_NAMESAKES), set(), set()
    for name in (name for name, count in models.items() if count > 1):
        listed = len(folder.known.directory.namesakes(Student(name, name)))
        if listed > 1 or (not listed and answer == DIFFERENT):
            apart.add(name)
        elif not listed and answer != SAME:
            unclear.add(name)

    def is_unclear(name: str) -> bool:
        found = _parse(name)
        return found is not None and found.student.name in unclear

    def parse(name: str) -> ParsedName | None:
        if (found := _parse(name)) is None or is_unclear(name):
            return None
        sender = found.student
        if sender.name not in apart:
            return replace(found, student=replace(sender, id=sender.name))
        if by_sender[sender.id] > 1:
            stem = name.rpartition(" - ")[0]
            return replace(found, student=replace(sender, id=f"{stem} - {sender.id}"))
        return found

    download = sort_by_student("forms", folder, parse)
    if unclear:
        return download.asking(_namesakes(sorted(unclear)), lambda e: is_unclear(e.parts[0]))
    return download


def _parse(name: str) -> ParsedName | None:
    """Drive adds `(1)` to a second `net - Ana.keras`, whether it is from Ana or her namesake."""
    if _FOLDER in name or not (match := _NAME.fullmatch(name)):
        return None
    person = _COPY_NUMBER.sub("", match[2])
    copy = match[2].removeprefix(person)
    return ParsedName(Student(match[2], person, "forms"), match[1] + copy + match[3])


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
