"""Which rows of a class list each piece of work belongs to.

Work goes to a person or to a team only where the evidence leaves one reading. Otherwise the
instructor is asked, and every row that the work could belong to is held.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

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
from grader.roster.questions import NO_ANSWERS, Answers, Choice, Question
from grader.roster.student import Student

NOBODY = "nobody"
GENERIC_WORD = re.compile(
    r"my|best|final|trained|saved|keras|model[aeilos]*|net|network|weights|architecture|cnn|mlp"
    r"|checkpoints?|content|outputs?|results?|src|runs?|lab|homework|hw|assignment|project"
    r"|submissions?|downloads?|class|archive|files?|notebook|untitled|v"
)
"""A word that anyone might put in a file's name."""
_NAMING_TEAMS = ("moodle", "canvas", "gradescope")
"""The systems whose downloads show whether work is a team's."""
_MOST_CHOICES = 8
_LONGEST_ID = 8
"""In words. An email address is the longest kind of id."""


@dataclass(frozen=True)
class Matches:
    """Lines are positions in the class list."""

    lines: dict[str, list[int]] = field(default_factory=dict)
    """For each student id: one line, or those of a team's members."""
    doubtful: dict[str, list[int]] = field(default_factory=dict)
    """For each student id that a question is open about: the likeliest lines."""
    held: set[int] = field(default_factory=set)
    """Every line whose mark depends on an open question. None of them may get a zero."""
    teams: set[str] = field(default_factory=set)
    """The student ids that stand for a team."""
    questions: list[Question] = field(default_factory=list)


@dataclass(frozen=True)
class Enrolment:
    known: dict[str, Student]
    """By the id that their submission gave, which they keep, with the roster's details added."""
    absent: list[Student]
    """The rows that no work was matched to. Those whom a question names are held, not missing."""
    problems: list[str]
    members: dict[str, list[Student]] = field(default_factory=dict)
    """For the id of each team's submission, the rows of its members."""
    questions: list[Question] = field(default_factory=list)


def enrol(
    students: Iterable[Student],
    roster: Sequence[Student],
    answers: Answers = NO_ANSWERS,
    without_work: Collection[str] = (),
) -> Enrolment:
    """`without_work` holds the ids of those who have no file, and so keep nobody waiting."""
    students = list({student.id: student for student in students}.values())
    found = match(students, roster, answers, without_work)
    ids = _unique((row.id for row in roster), {student.id for student in students})
    known, members, problems = {}, {}, []
    for student in students:
        lines = found.lines.get(student.id)
        if lines and student.id in found.teams:
            known[student.id] = student
            members[student.id] = [replace(roster[i], id=ids[i]) for i in lines]
        elif lines:
            known[student.id] = _enriched(student, roster[lines[0]])
        elif student.id not in found.doubtful:
            problems.append(f"{student.id} is not on the roster.")
    matched = {i for lines in found.lines.values() for i in lines}
    absent = [replace(row, id=ids[i]) for i, row in enumerate(roster) if i not in matched]
    return Enrolment(known, absent, problems, members, found.questions)


def match(
    students: Sequence[Student],
    roster: Sequence[Student],
    answers: Answers = NO_ANSWERS,
    without_work: Collection[str] = (),
) -> Matches:
    return _Matcher(students, roster, answers, set(without_work)).run()


def doubt(lines: list[int], roster: Sequence[Student]) -> str:
    return f"could be {' or '.join(_shown(roster[i]) for i in lines[:5])}"


def same_name(identity: str, row: Student) -> bool:
    """Whether an id such as `quillmara_3107` is made of this person's name."""
    return squashed(identity.removesuffix(f"_{row.lms_id}")) in spellings(row.name)


@dataclass(frozen=True)
class _Owner:
    """A person or a team that work may belong to."""

    choice: Choice
    lines: tuple[int, ...]
    is_team: bool = False


class _Matcher:
    def __init__(
        self,
        students: Sequence[Student],
        roster: Sequence[Student],
        answers: Answers,
        without_work: set[str],
    ) -> None:
        self.students = {student.id: student for student in students}
        self.roster, self.answers, self.without_work = roster, answers, without_work
        self.directory = Directory(roster)
        self.people = [
            _Owner(Choice(value, _shown(roster[i])), (i,))
            for i, value in enumerate(_unique((row.id for row in roster), {NOBODY}))
        ]
        self.absent_ids = _unique((row.id for row in roster), set(self.students))
        self.teams = _teams(roster)
        self.claims: dict[int, list[str]] = defaultdict(list)
        self.found = Matches()

    def run(self) -> Matches:
        undecided = {}
        for student in self.students.values():
            owners, sure = self._owners(student)
            if sure and len(owners) == 1:
                self._claim(student, owners[0])
            elif self.answers.get(f"who:{student.id}") != NOBODY:
                undecided[student.id] = owners, sure
        for identity, (owners, sure) in list(undecided.items()):
            # Of two namesakes in one LMS, the second is whoever the first is not.
            student = self.students[identity]
            owners = [owner for owner in owners if not self._is_anothers(owner, student)]
            undecided[identity] = owners, sure
            if sure and len(owners) == 1:
                self._claim(student, owners[0])
                del undecided[identity]
        self._add_teammates()
        for identity in self._settle_rivals():
            if self.answers.get(f"who:{identity}") != NOBODY:
                undecided[identity] = [], False
        self._ask_whose({i: o for i, (o, _) in undecided.items() if i not in self.without_work})
        return self.found

    def _owners(self, student: Student) -> tuple[list[_Owner], bool]:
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
        if lines:
            return [self.people[i] for i in lines], self._name_agrees(student, lines[0])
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

    def _chosen(self, answer: str) -> _Owner | None:
        """Whom an answer names: a choice, anyone on the list, or several joined by `+`."""
        if answer in self._by_choice:
            return self._by_choice[answer]
        if len(lines := self.directory.positions(Student(answer))[1]) == 1:
            return self.people[lines[0]]
        members = [self._chosen(part) for part in answer.split("+")] if "+" in answer else [None]
        return _together(list(filter(None, members))) if all(members) else None

    @cached_property
    def _by_choice(self) -> dict[str, _Owner]:
        teams = (team for options in self.teams.values() for team in options)
        return {owner.choice.value: owner for owner in (*teams, *self.people)}

    def _teams_called(self, student: Student) -> list[_Owner]:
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
        """False where a Moodle team's number may only happen to be a participant's."""
        row = self.roster[line]
        if student.lms != "moodle" or row.lms != "moodle" or not (student.name and row.name):
            return True
        hidden = is_anonymous(student) or is_anonymous(row) or self._names[student.name] > 2
        return hidden or not set(words(student.name)).isdisjoint(words(row.name))

    @cached_property
    def _names(self) -> Counter[str]:
        return Counter(student.name for student in self.students.values())

    def _inside_name(self, student: Student) -> tuple[list[_Owner], bool]:
        """Those whose id or whole name is part of a longer one, as in `lab-3-wiz88`."""
        parts = _id_words(student.name or student.id)
        spans = {
            (start, end): owners
            for start in range(len(parts))
            for end in range(start + 1, min(start + _LONGEST_ID, len(parts)) + 1)
            if (owners := self._by_words.get(" ".join(parts[start:end])))
        }
        found: list[_Owner] = []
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
                telling = is_id and len(text) > 4 and not any(w in self._name_words for w in names)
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
    def _by_words(self) -> dict[str, list[_Owner]]:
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
        return most - self._name_words.keys()

    @cached_property
    def _name_words(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for i, row in enumerate(self.roster):
            for word in set(words(row.name)):
                index[word].append(i)
        return index

    def _claim(self, student: Student, owner: _Owner) -> None:
        self.found.lines[student.id] = list(owner.lines)
        if owner.is_team:
            self.found.teams.add(student.id)
        for line in owner.lines:
            self.claims[line].append(student.id)

    def _is_anothers(self, owner: _Owner, student: Student) -> bool:
        rivals = self.claims.get(owner.lines[0], ())
        return any(differ(student, self.students[rival]) for rival in rivals)

    def _free(self) -> list[int]:
        return [i for i in range(len(self.roster)) if i not in self.claims]

    def _add_teammates(self) -> None:
        """Where one member hands in for a team, the others have no file under their own name."""
        alone = {
            identity: lines[0]
            for identity, lines in self.found.lines.items()
            if identity not in self.found.teams and identity not in self.without_work
        }
        # Canvas names a team's file for the team, and gives it the id of just one member.
        canvas = {
            identity: numbered_name(self.roster[line].group)
            for identity, line in alone.items()
            if self._is_canvas_team(self.students[identity], self.roster[line])
        }
        named = list(filter(None, canvas.values()))
        if len(set(named)) < len(named):  # Then the roster's groups are not these teams.
            canvas = dict.fromkeys(canvas, "")
        self._ask_which_team([identity for identity, group in canvas.items() if not group])
        grouped = {
            identity: line
            for identity, line in alone.items()
            if canvas.get(identity)
            or (self.roster[line].group and self.students[identity].lms not in _NAMING_TEAMS)
        }
        # Most names recur where each section numbers its own groups.
        teams = [self.teams[numbered_name(self.roster[line].group)] for line in grouped.values()]
        across = bool(canvas) or 2 * sum(len(options) > 1 for options in teams) < len(teams)
        groups = {self._team_of(line, across).choice.value for line in grouped.values()}
        answer = self.answers.get("teamwork")
        if answer == "yes":
            for identity, line in grouped.items():
                self._join(identity, self._free_teammates(line, across))
        elif answer is None and len(groups) == len(grouped):
            text = "No group on the roster has work from more than one member. Is it teamwork?"
            yes = Choice("yes", "Yes, every member gets the mark")
            no = Choice("no", "No, the others handed in nothing")
            if lines := [
                i for line in grouped.values() for i in self._free_teammates(line, across)
            ]:
                self._ask("teamwork", text, lines, [yes, no])

    def _team_of(self, line: int, across_sections: bool) -> _Owner:
        whole, *parts = self.teams[numbered_name(self.roster[line].group)]
        return whole if across_sections else next((p for p in parts if line in p.lines), whole)

    def _free_teammates(self, line: int, across_sections: bool) -> list[int]:
        if not self.roster[line].group:
            return []
        return [i for i in self._team_of(line, across_sections).lines if i not in self.claims]

    def _is_canvas_team(self, student: Student, row: Student) -> bool:
        label = squashed(student.id.removesuffix(f"_{student.lms_id}"))
        named = student.lms == "canvas" and student.id.endswith(f"_{student.lms_id}")
        own = words(row.name)
        return named and label != "anon" and not all(w in label for w in own[:1] + own[-1:])

    def _join(self, identity: str, lines: list[int]) -> None:
        for line in lines:
            self.found.teams.add(identity)
            self.found.lines[identity].append(line)
            self.claims[line].append(identity)

    def _ask_which_team(self, teams: list[str]) -> None:
        choices = [Choice(team, f"The team of {team}") for team in teams[:_MOST_CHOICES]]
        choices.append(Choice(NOBODY, "None: they handed in nothing"))
        known = set(teams)
        for line in self._free() if teams else ():
            person = self.people[line].choice
            key = f"team-of:{person.value}"
            answer = self.answers.get(key, "")
            if answer in known:
                self._join(answer, [line])
            elif answer != NOBODY:
                text = (
                    f"{person.label} has no file, and Canvas names only one member of each team. "
                    f"Which team are they in? A roster with a `Group` column answers for everyone."
                )
                self._ask(key, text, [line], choices, more=len(teams) > _MOST_CHOICES)

    def _settle_rivals(self) -> list[str]:
        """Leaves each row with one piece of work. Returns the work that is left with no row."""
        losers = []
        for line, rivals in self.claims.items():
            if len(rivals) == 1:
                continue
            person = self.people[line].choice
            working = sorted(set(rivals) - self.without_work) or rivals[:1]
            key = f"work-of:{person.value}:{'|'.join(working)}"
            winner = working[0] if len(working) == 1 else self.answers.get(key)
            if winner not in working:
                text = f"More than one submission could be from {person.label}. Which one counts?"
                choices = [Choice(identity, identity) for identity in working]
                single = [i for i in working if i not in self.found.teams]
                self._ask(key, text, [line], choices, single)
            for identity in (rival for rival in rivals if rival != winner):
                self.found.lines[identity].remove(line)
                if not self.found.lines[identity]:
                    del self.found.lines[identity]
                    if winner not in working:
                        self.found.doubtful[identity] = [line]
                    elif differ(self.students[identity], self.students[winner]):
                        losers.append(identity)
        return losers

    def _ask_whose(self, undecided: dict[str, list[_Owner]]) -> None:
        free = self._free()
        # An account in one LMS rules out the rows that have another account in the same LMS.
        possible = {
            lms: [i for i in free if not (lms and self.roster[i].lms == lms)]
            for lms in {self._system(identity) for identity in undecided}
        }
        all_held = set()
        for identity, owners in undecided.items():
            lms = self._system(identity)
            lines = [line for owner in owners for line in owner.lines]
            anyone = possible[lms] if not owners else []
            if anyone:
                likely = [*self._sharing_a_word(identity), *anyone[:_MOST_CHOICES]]
                owners = [self.people[i] for i in dict.fromkeys(likely)][:_MOST_CHOICES]
                # One question holds them all, so that the lists do not grow with each question.
                lines = [] if lms in all_held else anyone
                all_held.add(lms)
            if not owners:
                continue
            self.found.doubtful[identity] = [line for owner in owners for line in owner.lines]
            choices = [*(owner.choice for owner in owners), Choice(NOBODY, "Nobody on the roster")]
            text = f"Whose is the work handed in as {identity}? For a team, join its ids with `+`."
            self._ask(f"who:{identity}", text, lines, choices, more=True)

    def _system(self, identity: str) -> str:
        student = self.students[identity]
        return student.lms if student.lms_id and not student.id.startswith("anon_") else ""

    def _sharing_a_word(self, identity: str) -> list[int]:
        counts = Counter(
            line
            for word in words(identity)
            for line in islice(self._name_words.get(word, ()), 50)
            if line not in self.claims
        )
        return [line for line, _ in counts.most_common(_MOST_CHOICES)]

    def _ask(
        self,
        key: str,
        text: str,
        lines: Iterable[int],
        choices: Iterable[Choice],
        works: Iterable[str] = (),
        more: bool = False,
    ) -> None:
        held = list(works)
        for line in lines:
            self.found.held.add(line)
            # The row goes by the id of its own work, if it has any, and that work is in doubt too.
            own = [i for i in self.claims.get(line, ()) if i not in self.found.teams]
            held += (
                own if len(own) == len(self.claims.get(line, ())) == 1 else [self.absent_ids[line]]
            )
        question = Question(key, text, tuple(dict.fromkeys(held)), tuple(choices), more)
        self.found.questions.append(question)


def _teams(roster: Sequence[Student]) -> dict[str, list[_Owner]]:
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
            _Owner(Choice(f"team:{label}", f"The {len(lines)} in {label}"), tuple(lines), True)
            for label, lines in options.items()
        ]
    for key, owners in list(teams.items()):
        # Canvas drops the spaces of a name, and a roster may give `3` for the folder `group3`.
        short = [f"{word} {key}" for word in ("group", "team")] if len(key) <= 2 else []
        for alias in (key.replace(" ", ""), *short):
            if alias not in groups:
                teams[alias] = [*teams.get(alias, []), *owners]
    return teams


def _together(owners: list[_Owner]) -> _Owner:
    choice = Choice("+".join(owner.choice.value for owner in owners), "All of them, as a team")
    return _Owner(choice, tuple(sorted({i for owner in owners for i in owner.lines})), True)


def _id_words(text: str) -> list[str]:
    return [plain_id(word) for word in words(text)]


def _is_short_number(text: str) -> bool:
    return text.isdigit() and len(text) <= SHORT_NUMBER


def _unique(ids: Iterable[str], taken: set[str]) -> list[str]:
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


def _enriched(student: Student, row: Student) -> Student:
    numbered = student if student.lms_id or not row.lms_id else row
    return replace(
        row,
        id=student.id,
        name=row.name or student.name,
        lms=numbered.lms,
        lms_id=numbered.lms_id,
        username=student.username or row.username,
        email=student.email or row.email,
        number=student.number or row.number,
    )
