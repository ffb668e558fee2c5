"""Which rows of a class list each piece of work belongs to.

Work goes to a person or to a team only where the evidence leaves one reading. Otherwise the
instructor is asked, and every row that the work could belong to is held.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from grader.roster.identity import (
    differ,
    numbered_name,
    squashed,
    words,
)
from grader.roster.owners import NOBODY, Owner, Owners, unique_ids
from grader.roster.questions import NO_ANSWERS, Answers, Choice, Question
from grader.roster.student import Student

_NAMING_TEAMS = ("moodle", "canvas", "gradescope")
"""The systems whose downloads show whether work is a team's."""
_MOST_CHOICES = 8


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
    ids = unique_ids((row.id for row in roster), {student.id for student in students})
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
        self.owners = Owners(self.students, roster, answers)
        self.absent_ids = unique_ids((row.id for row in roster), set(self.students))
        self.claims: dict[int, list[str]] = defaultdict(list)
        self.found = Matches()

    def run(self) -> Matches:
        undecided = {}
        for student in self.students.values():
            owners, sure = self.owners.of(student)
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

    def _claim(self, student: Student, owner: Owner) -> None:
        self.found.lines[student.id] = list(owner.lines)
        if owner.is_team:
            self.found.teams.add(student.id)
        for line in owner.lines:
            self.claims[line].append(student.id)

    def _is_anothers(self, owner: Owner, student: Student) -> bool:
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
        teams = [
            self.owners.teams[numbered_name(self.roster[line].group)] for line in grouped.values()
        ]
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

    def _team_of(self, line: int, across_sections: bool) -> Owner:
        whole, *parts = self.owners.teams[numbered_name(self.roster[line].group)]
        return whole if across_sections else next((p for p in parts if line in p.lines), whole)

    def _free_teammates(self, line: int, across_sections: bool) -> list[int]:
        if not self.roster[line].group:
            return []
        return [i for i in self._team_of(line, across_sections).lines if i not in self.claims]

    def _is_canvas_team(self, student: Student, row: Student) -> bool:
        label = squashed(student.id.removesuffix(f"_{student.lms_id}"))
        named = student.lms == "canvas" and student.id.endswith(f"_{student.lms_id}")
        if not named or label == "anon" or not (own := words(row.name)):
            return False
        if row.lms == "canvas":  # Then both have the whole name, and a team's may only contain it.
            return sorted(label) != sorted("".join(own))
        return not (own[0] in label and own[-1] in label)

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
            person = self.owners.people[line].choice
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
            person = self.owners.people[line].choice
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

    def _ask_whose(self, undecided: dict[str, list[Owner]]) -> None:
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
                owners = [self.owners.people[i] for i in dict.fromkeys(likely)][:_MOST_CHOICES]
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
            for line in islice(self.owners.name_words.get(word, ()), 50)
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
