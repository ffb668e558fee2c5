"""Whom a piece of work may belong to, going by its own name and ids and the instructor's answers.

Each piece is looked at alone here. `matching` weighs them against each other.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from grader.roster.identity import (
    BY_NAME,
    SHORT_NUMBER,
    Directory,
    accounts_differ,
    differ,
    ids_of,
    is_anonymous,
    numbered_name,
    plain_id,
    spellings,
    squashed,
    words,
)
from grader.roster.questions import Answers, Choice
from grader.roster.student import Student

NOBODY = "nobody"
GENERIC_WORD = re.compile(
    r"my|best|final|trained|saved|keras|model[aeilos]*|net|network|weights|architecture|cnn|mlp"
    r"|checkpoints?|content|outputs?|results?|src|runs?|lab|homework|hw|assignment|project"
    r"|submissions?|downloads?|class|archive|files?|notebook|untitled|v"
)
"""A word that anyone might put in a file's name."""
_LONGEST_ID = 8
"""In words. An email address is the longest kind of id."""


@dataclass(frozen=True)
class Owner:
    """A person or a team that work may belong to."""

    choice: Choice
    lines: tuple[int, ...]
    is_team: bool = False


class Owners:
    """The people and teams of a class list. Lines are positions in that list."""

    def __init__(
        self, students: Mapping[str, Student], roster: Sequence[Student], answers: Answers
    ) -> None:
        """`students` holds the senders of all the work, by id."""
        self.students, self.roster, self.answers = students, roster, answers
        self.directory = Directory(roster)
        self.people = [
            Owner(Choice(value, _shown(roster[i])), (i,))
            for i, value in enumerate(unique_ids((row.id for row in roster), {NOBODY}))
        ]
        self.teams = _teams(roster)

    def of(self, student: Student) -> tuple[list[Owner], bool]:
        """Whose the work may be, and whether it is surely one of these."""
        step, lines = self.directory.positions(student)
        answer = self.answers.get(f"who:{student.id}")
        if answer not in (None, NOBODY) and (chosen := self._chosen(answer or "")):
            return [chosen], True
        # Moodle numbers teams and people separately, so a team's name goes before any number.
        if teams := self._teams_called(student):
            return teams, True
        if answer == NOBODY and step >= BY_NAME:
            return [], False
        if lines and self._name_agrees(student, lines[0]):
            return [self.people[i] for i in lines], True
        if lines:
            lines = sorted({*lines, *self.directory.namesakes(student)})
            return [self.people[i] for i in lines], False
        owners, sure = self._inside_name(student)
        if len(owners) > 1:
            return [*owners, _together(owners)], False
        if owners:
            return owners, sure
        # The same name with another email address, or on another assignment's worksheet.
        return [
            self.people[i]
            for i in self.directory.namesakes(student)
            if student.lms == "moodle" or not accounts_differ(student, self.roster[i])
        ], False

    def _chosen(self, answer: str) -> Owner | None:
        """Whom an answer names: a choice, anyone on the list, or several joined by `+`."""
        if answer in self._by_choice:
            return self._by_choice[answer]
        if len(lines := self.directory.positions(Student(answer))[1]) == 1:
            return self.people[lines[0]]
        members = [self._chosen(part) for part in answer.split("+")] if "+" in answer else [None]
        return _together(list(filter(None, members))) if all(members) else None

    @cached_property
    def _by_choice(self) -> dict[str, Owner]:
        teams = (team for options in self.teams.values() for team in options)
        return {owner.choice.value: owner for owner in (*teams, *self.people)}

    def _teams_called(self, student: Student) -> list[Owner]:
        name = numbered_name(student.name or student.id.rpartition("/")[2])
        # A folder called `A` or `2` is not a lab group's work, unless Moodle named it so.
        if len(name) <= 2 and student.lms != "moodle":
            return []
        teams = self.teams.get(name) or self.teams.get(squashed(name), [])
        if student.lms in ("moodle", "canvas"):  # These give no two teams one name.
            return teams[:1]
        here = [
            team
            for team in teams[1:]
            if numbered_name(self.roster[team.lines[0]].section) == numbered_name(student.section)
        ]
        return here or teams

    def _name_agrees(self, student: Student, line: int) -> bool:
        """False where Moodle's number may be a team's, or be from another assignment."""
        row = self.roster[line]
        if student.lms != "moodle" or row.lms != "moodle" or not (student.name and row.name):
            return True
        hidden = is_anonymous(student) or is_anonymous(row) or self._names[student.name] > 2
        if hidden:
            return True
        if namesakes := self.directory.namesakes(student):
            return line in namesakes
        return not set(words(student.name)).isdisjoint(words(row.name))

    @cached_property
    def _names(self) -> Counter[str]:
        return Counter(student.name for student in self.students.values())

    def _inside_name(self, student: Student) -> tuple[list[Owner], bool]:
        """Those whose id or whole name is part of a longer one, as in `lab-3-wiz88`."""
        parts = _id_words(student.name or student.id)
        spans = {
            (start, end): owners
            for start in range(len(parts))
            for end in range(start + 1, min(start + _LONGEST_ID, len(parts)) + 1)
            if (owners := self._by_words.get(" ".join(parts[start:end])))
        }
        found: list[Owner] = []
        sure, telling_spans = False, 0
        for (start, end), owners in spans.items():
            if any(s <= start and end <= e and e - s > end - start for s, e in spans):
                continue
            text, rest = "".join(parts[start:end]), parts[:start] + parts[end:]
            if len(spans) > 1 and self._usual.issuperset(parts[start:end]):
                continue
            before = len(found)
            for owner in owners:
                row = self.roster[owner.lines[0]]
                own = {w for t in (row.name, row.lms_id, *ids_of(row)) for w in _id_words(t)}
                if (not owner.is_team and differ(student, row)) or (
                    _is_short_number(text) and set(words(row.name)).isdisjoint(rest)
                ):
                    continue
                is_id = text in map(squashed, map(plain_id, ids_of(row)))
                names = {text, *(word for word in rest if word not in own)}
                telling = is_id and len(text) > 4 and not any(w in self.name_words for w in names)
                # A second number of the same length may be a teammate's, mistyped.
                telling &= not any(w.isdigit() and len(w) == len(text) for w in names - {text})
                sure |= telling or all(w in own or self._says_nothing(w) for w in rest)
                found.append(owner)
            telling_spans += len(found) > before
        # A name that namesakes share is narrowed by the id beside it.
        counts = Counter(found)
        agreed = [owner for owner, count in counts.items() if count == telling_spans]
        return agreed or list(counts), sure

    def _says_nothing(self, word: str) -> bool:
        if word.isdigit():
            return _is_short_number(word) or word in self._usual
        return word in self._usual or bool(GENERIC_WORD.fullmatch(word.rstrip("0123456789")))

    @cached_property
    def _by_words(self) -> dict[str, list[Owner]]:
        index = defaultdict(list)
        for row, person in zip(self.roster, self.people, strict=True):
            name = _id_words(row.name)
            keys = {" ".join(name[i:] + name[:i]) for i in range(len(name))}
            keys |= {*spellings(row.name), *(" ".join(_id_words(i)) for i in ids_of(row))}
            for key in keys:
                index[key].append(person)
        for key, teams in self.teams.items():
            if len(key) > 2:
                index[key] += teams
        return index

    @cached_property
    def _usual(self) -> set[str]:
        """The words that most of the class have in their files' names, and that name nobody."""
        names = (student.name or student.id for student in self.students.values())
        counts = Counter(word for name in names for word in set(_id_words(name)))
        most = {word for word, n in counts.items() if n > 1 and 2 * n > len(self.students)}
        return most - self.name_words.keys()

    @cached_property
    def name_words(self) -> dict[str, list[int]]:
        """For each word of anyone's name, the lines that have it."""
        index = defaultdict(list)
        for i, row in enumerate(self.roster):
            for word in set(words(row.name)):
                index[word].append(i)
        return index


def _teams(roster: Sequence[Student]) -> dict[str, list[Owner]]:
    """By name: the whole team, followed by its part in each section if it spans several."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for i, row in enumerate(roster):
        if row.group:
            groups[numbered_name(row.group)][numbered_name(row.section)].append(i)
    teams = {}
    for key, sections in groups.items():
        everyone = sorted(i for lines in sections.values() for i in lines)
        name = roster[everyone[0]].group
        options = {name: everyone}
        if len(sections) > 1:
            options |= {f"{roster[part[0]].section}/{name}": part for part in sections.values()}
        teams[key] = [
            Owner(Choice(f"team:{label}", f"The {len(lines)} in {label}"), tuple(lines), True)
            for label, lines in options.items()
        ]
    for key, owners in list(teams.items()):
        # Canvas drops the spaces of a name, and a roster may give `3` for the folder `group3`.
        short = [f"{word} {key}" for word in ("group", "team")] if len(key) <= 2 else []
        for alias in (key.replace(" ", ""), *short):
            if alias not in groups:
                teams[alias] = [*teams.get(alias, []), *owners]
    return teams


def _together(owners: list[Owner]) -> Owner:
    choice = Choice("+".join(owner.choice.value for owner in owners), "All of them, as a team")
    return Owner(choice, tuple(sorted({i for owner in owners for i in owner.lines})), True)


def _id_words(text: str) -> list[str]:
    return [plain_id(word) for word in words(text)]


def _is_short_number(text: str) -> bool:
    return text.isdigit() and len(text) <= SHORT_NUMBER


def unique_ids(ids: Iterable[str], taken: set[str]) -> list[str]:
    """The ids, with an ending added to each that is taken or comes again."""
    unique, counts = [], Counter[str]()
    for first in ids:
        identity = first
        while identity in taken:
            counts[first] += 1
            identity = f"{first}_{counts[first] + 1}" if counts[first] > 1 else f"{first}_"
        taken.add(identity)
        unique.append(identity)
    return unique


def _shown(row: Student) -> str:
    return row.id if row.name in row.id else f"{row.name} ({row.id})"
