"""The one rule for whether two records are the same person.

Ids decide where both records have one of the same kind: an account in one LMS, an email address,
a user name or a student number. Letter case and leading zeros do not count. Only where ids say
nothing do names decide, in any order, case or accents.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from grader.roster.questions import NO_ANSWERS, Answers, Choice, Question
from grader.roster.student import Student

Key = TypeVar("Key")
Keys = Callable[[Student], Iterable[str]]

SAME, DIFFERENT = "same", "different"
SHORT_NUMBER = 3
"""A number with no more digits than this may be only a place in a list."""
_SECTION = re.compile(
    r"\b(section|sec|turma|sezione|seccion|kelas|cohort|morning|afternoon|evening"
    r"|class|classe|period|tutorial|group|grupo|gruppo"
    r"|mon|tue|wed|thu|fri|(mon|tues|wednes|thurs|fri)day)([a-z]|\d*)\b"
    r"|^(lab ?)?[a-z]$"
)


def words(text: str) -> list[str]:
    """In lower case, without punctuation or the accents of Latin letters."""
    if text.isascii():
        return re.findall("[a-z0-9]+", text.lower())
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in bare).split()


def squashed(text: str) -> str:
    return "".join(words(text)) or text


def is_numbered_team(name: str) -> bool:
    """Whether it is a name like `group1`, which each section gives to a team of its own."""
    team = "group|team|grp|g|grupo|gruppo|gruppe|groupe|grup|kelompok|equipa|equipe|equipo|pair"
    return bool(re.fullmatch(rf"({team})( ?\d+| [a-z])", " ".join(words(name))))


def plain_id(text: str) -> str:
    """An id without what spreadsheets and typists change: letter case and leading zeros."""
    text = unicodedata.normalize("NFC", text).strip().casefold()
    return text.lstrip("0") or text[:1]


def numbered_name(name: str) -> str:
    """`Group 01` and `group1` are one name, but `team_1_12` and `team_11_2` are two."""
    return " ".join(map(plain_id, re.findall(r"\d+|[^\d ]+", " ".join(words(name))))) or name


def spellings(name: str) -> list[str]:
    """`Mara Quill` as `maraquill` and, as Canvas has it, `quillmara`."""
    parts = words(name)
    return ["".join(parts[i:] + parts[:i]) for i in range(len(parts))]


def ids_of(student: Student) -> list[str]:
    """Every id that a person might name a file by."""
    canvas = student.lms_id if student.lms == "canvas" else ""
    own = student.email, student.email.partition("@")[0], student.username, student.number
    return list(filter(None, (*own, canvas, *student.other_ids.split())))


def accounts_differ(a: Student, b: Student) -> bool:
    return bool(a.lms == b.lms and a.lms_id and b.lms_id) and _accounts(a) != _accounts(b)


def differ(a: Student, b: Student) -> bool:
    """Whether ids show that these are two people, however alike their names."""
    if a.lms == b.lms and a.lms_id and b.lms_id:
        return accounts_differ(a, b)
    equal = {
        kind: plain_id(getattr(a, kind)) == plain_id(getattr(b, kind))
        for kind in ("email", "username", "number")
        if getattr(a, kind) and getattr(b, kind)
    }
    if equal.get("email") or equal.get("username"):
        return False
    if not equal.get("number"):
        return bool(equal)
    # Two sections may each number their students from 1, and a student may mistype a number.
    ours, theirs = set(words(a.name)), set(words(b.name))
    if len(plain_id(a.number)) <= SHORT_NUMBER:
        return len(equal) > 1 or not (ours <= theirs or theirs <= ours)
    return len(equal) > 1 and bool(ours and theirs) and ours.isdisjoint(theirs)


def _accounts(student: Student) -> list[str]:
    return [f"{student.lms}:{plain_id(student.lms_id)}"] if student.lms_id else []


def _folder(student: Student) -> list[str]:
    """`group1` that was found in the folder `Mon`."""
    if student.name or not student.section:
        return []
    return [f"{student.section}/{plain_id(student.id.rpartition('/')[2])}"]


def _is_bare(student: Student) -> bool:
    """Whether a file's name is all that is known, which may then be a name or any id."""
    return not student.name and not student.lms


def _ids(student: Student) -> list[str]:
    own = [student.email, student.username, student.number]
    return [plain_id(text) for text in (*own, student.id if _is_bare(student) else "")]


def _listed_ids(student: Student) -> list[str]:
    return [*_ids(student), *map(plain_id, ids_of(student))]


def _exact_id(student: Student) -> list[str]:
    return [student.id]


def _name(student: Student) -> list[str]:
    return [student.name or student.id]


def _name_keys(student: Student) -> list[str]:
    name = student.name or student.id
    if re.search(r"\d", name):
        return [numbered_name(name)]
    return [squashed(name), " ".join(sorted(words(name)))]


def _listed_name_keys(student: Student) -> list[str]:
    name = student.name or student.id
    return [*_name_keys(student), *([] if re.search(r"\d", name) else spellings(name))]


# From the surest to the least sure: the keys that are looked up, and those that are listed.
_STEPS: tuple[tuple[Keys, Keys], ...] = (
    (_accounts, _accounts),
    (_folder, _folder),
    (_ids, _listed_ids),
    (lambda student: map(plain_id, ids_of(student)), lambda s: _ids(s) if _is_bare(s) else []),
    (_exact_id, _exact_id),
    (_name_keys, _listed_name_keys),
    (_listed_name_keys, _name_keys),
)
BY_NAME = len(_STEPS) - 3
"""The first step that goes by a name and not by an id."""


class Directory:
    """A list of people, indexed so that finding one takes no longer in a large class."""

    def __init__(self, students: Iterable[Student]) -> None:
        self.students = list(students)
        self._indexes: dict[Keys, dict[str, list[int]]] = {}

    def find(self, student: Student) -> list[Student]:
        """Those who may be this person. More than one means that it cannot be told."""
        same = [self.students[i] for i in self._listed(_exact_id, [student.id])]
        same = [s for s in same if not differ(s, student) and not _in_two_systems(s, student)]
        return same or [self.students[i] for i in self.positions(student)[1]]

    def named(self, text: str) -> list[Student]:
        """Those whom an instructor may mean by this id, name, email, user name or number."""
        found = self._listed(_exact_id, [text]) or self._listed(_typed, [plain_id(text)])
        return [self.students[i] for i in found] or self.find(Student(text))

    def positions(self, student: Student) -> tuple[int, list[int]]:
        """The surest step that finds anyone, and the places in the list of those it finds."""
        for step, (keys, listed) in enumerate(_STEPS):
            found = self._listed(listed, keys(student))
            if found := [i for i in found if not differ(student, self.students[i])]:
                # A list that has both `007` and `7`, or `Ana` and `ANA`, means two people.
                spelled = {*ids_of(student), *_name(student)}
                if step >= BY_NAME:  # Of two namesakes, `mq@example.edu` is the user `mq`.
                    own = set(map(plain_id, ids_of(student)))
                    found = [i for i in found if own & set(_listed_ids(self.students[i]))] or found
                exact = [
                    i
                    for i in found
                    if not spelled.isdisjoint((*ids_of(self.students[i]), *_name(self.students[i])))
                ]
                return step, exact or found
        return len(_STEPS), []

    def namesakes(self, student: Student) -> list[int]:
        """The places of all who have this name, whatever their ids say."""
        return self._listed(_listed_name_keys, _name_keys(student))

    def _listed(self, listed: Keys, keys: Iterable[str]) -> list[int]:
        if listed not in self._indexes:
            index = self._indexes[listed] = defaultdict(list)
            for i, student in enumerate(self.students):
                for key in set(listed(student)):
                    index[key].append(i)
        return sorted({i for key in keys if key for i in self._indexes[listed].get(key, ())})


def _typed(student: Student) -> list[str]:
    return [plain_id(text) for text in (student.id, student.name, student.lms_id, *ids_of(student))]


def _in_two_systems(a: Student, b: Student) -> bool:
    return bool(a.lms_id and b.lms_id) and a.lms != b.lms


def same_person(a: Student, b: Student) -> bool:
    return bool(Directory([b]).positions(a)[1])


def merged(earlier: Sequence[Student], roster: Sequence[Student]) -> list[Student]:
    """`roster`, and those of an earlier one who are not on it, such as another section."""
    directory = Directory(map(_lasting, roster))

    def is_listed(old: Student) -> bool:
        step, found = directory.positions(_lasting(old))
        if step < BY_NAME:
            return True
        # A namesake with another Moodle number, or in another section, is someone else.
        return any(
            not accounts_differ(old, roster[i])
            and (old.section == roster[i].section or not (old.section and roster[i].section))
            for i in found
        )

    return [*roster, *(old for old in earlier if not is_listed(old))]


def _lasting(student: Student) -> Student:
    """Without Moodle's number, which is given out afresh for each assignment."""
    if student.lms != "moodle" or not student.lms_id:
        return student
    anonymous = is_anonymous(student)
    return replace(student, lms_id="", name="" if anonymous else student.name)


def is_anonymous(student: Student) -> bool:
    """Whether Moodle has put its word for `Participant` in place of the name."""
    return len(words(student.name)) < 3 and student.name.lower().startswith(PARTICIPANT)


PARTICIPANT = ("partic", "partecip", "teilnehm", "peserta", "deelnem")


def link(classes: Mapping[Key, Sequence[Student]]) -> list[dict[Key, Student]]:
    """For each person, their record in each class. Records that are in doubt stay apart."""
    people: list[dict[Key, Student]] = []
    seen: list[set[Student]] = []  # For each person, the different records of them so far.
    for key, students in classes.items():
        records = [(n, record) for n, theirs in enumerate(seen) for record in theirs]
        directory = Directory(record for _, record in records)
        lasting = list(map(_lasting, students))
        claims: dict[int, list[tuple[int, bool, int]]] = defaultdict(list)
        for i, student in enumerate(lasting):
            step, found = directory.positions(student)
            fitting = {records[at][0] for at in found}
            fitting = {n for n in fitting if not any(differ(student, other) for other in seen[n])}
            same_id = {n for n in fitting if any(student.id == other.id for other in seen[n])}
            if len(same_id or fitting) == 1:
                claims[min(same_id or fitting)].append((step, not same_id, i))
        person_of = {}
        for n, rivals in claims.items():
            surest, *others = sorted(rivals)
            if not others or surest[:2] < others[0][:2]:
                person_of[surest[2]] = n
        for i, student in enumerate(students):
            if i not in person_of:
                person_of[i] = len(people)
                people.append({})
                seen.append(set())
            people[person_of[i]][key] = student
            seen[person_of[i]].add(lasting[i])
    return people


def identify(
    arrivals: Iterable[Student], known: Sequence[Student], answers: Answers = NO_ANSWERS
) -> dict[str, str]:
    """For the id of each arrival, the id under which one assignment's gradebook keeps them.

    Someone whom the LMS has renamed keeps the id that they have. Those whom `folder_questions`
    asks about are left out.
    """
    arrivals = list(arrivals)
    coming = Counter(map(plain_id, {student.id for student in arrivals}))
    by_id = {student.id: student for student in known}
    surely = {key: s.id for s in known for key in (*_accounts(s), *_folder(s))}
    loosely: dict[str, list[str]] = defaultdict(list)
    for student in known:
        loosely[plain_id(student.id)].append(student.id)
    ids = {}
    for student in arrivals:
        holder, alike = by_id.get(student.id), loosely[plain_id(student.id)]
        if holder and _accounts(holder) and _accounts(holder) == _accounts(student):
            ids[student.id] = student.id
        elif same := [surely[k] for k in (*_accounts(student), *_folder(student)) if k in surely]:
            ids[student.id] = same[0]
        elif holder and _in_two_systems(holder, student):
            ids[student.id] = f"{student.id} ({student.lms})"
        elif holder and _may_be_two_sections(holder, student):
            answer = answers.get(_folders_key([holder.section, student.section]), "")
            if answer == DIFFERENT:
                ids[student.id] = f"{student.section}/{student.id}"
            elif answer.startswith(SAME):
                ids[student.id] = student.id
        elif not holder and len(alike) == coming[plain_id(student.id)] == 1:
            ids[student.id] = student.id if differ(student, by_id[alike[0]]) else alike[0]
        else:
            ids[student.id] = student.id
    return ids


def _may_be_two_sections(known: Student, arrival: Student) -> bool:
    """Otherwise one name in two folders is one person, who has handed in again."""
    if not (_folder(known) and _folder(arrival)):
        return False
    folders = (" ".join(words(student.section)) for student in (known, arrival))
    return is_numbered_team(arrival.id) or all(map(_SECTION.search, folders))


def folder_questions(
    arrivals: Sequence[Student], known: Sequence[Student], answers: Answers = NO_ANSWERS
) -> list[Question]:
    """Whether `Tue/group1` is the `group1` that an earlier check found in `Mon`."""
    ids, sections = identify(arrivals, known, answers), {s.id: s.section for s in known}
    waiting = defaultdict(set)
    for student in arrivals:
        if student.id not in ids:
            waiting[sections[student.id], student.section].add(student.id)
    return [
        folders_question(folders, sorted(names), folders[1:]) for folders, names in waiting.items()
    ]


def _folders_key(folders: Iterable[str]) -> str:
    return "folders:" + "|".join(sorted(folders))


def folders_question(
    folders: Sequence[str], names: Sequence[str], latest: Sequence[str]
) -> Question:
    """`latest` are those of the folders that may hold the later attempts."""
    return Question(
        _folders_key(folders),
        f"The folders {' and '.join(folders)} each hold work under the name "
        f"{', '.join(names[:5])}{' and others' * (len(names) > 5)}. Is it by the same people?",
        tuple(names),
        (
            Choice(DIFFERENT, "No, each folder has its own people, as sections do"),
            *(
                Choice(f"{SAME}:{f}", f"Yes, and the work in {f} is the later attempt")
                for f in latest
            ),
        ),
    )
