"""Whose each file is in folders that no LMS made.

The usual forms are `<student>/...`, `<student>.keras` and `<student>_<assignment>.keras`. Where a
folder could be one student or several, or one name could be two people, the instructor is asked.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from grader.base.archives import Entry, by_top, chunks, inside, is_loose
from grader.base.errors import Refusal
from grader.intake import documents, models, names
from grader.intake.names import Assignments
from grader.lms.downloads import Known, Upload
from grader.roster import match, words
from grader.roster.identity import (
    DIFFERENT,
    SAME,
    folders_question,
    is_numbered_team,
    plain_id,
)
from grader.roster.questions import Choice, Question
from grader.roster.student import Student

_HANDED_IN = names.MODELS + names.ARCHIVES + names.MISTAKES
_ONE, _SEVERAL = "one", "several"


@dataclass
class FolderSorter:
    """Sorts entries into uploads, and leaves out those that are nobody's."""

    assignments: Assignments
    known: Known
    waiting: list[Entry] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._teams = {tuple(words(row.group)) for row in self.known.roster if row.group}

    def is_listed(self, name: str) -> bool:
        """Whether the roster has a person or a team of this name."""
        return bool(self.known.directory.positions(Student(name))[1]) or (
            tuple(words(name)) in self._teams
        )

    def is_generic(self, stem: str, numbered: bool = True) -> bool:
        """Whether anyone might use this name. `Iris` is not generic once she is on the roster."""
        return self.assignments.is_generic(stem, numbered) and not self.is_listed(stem)

    def holds_work(self, entries: list[Entry]) -> bool:
        return models.holds_model(entries) or any(map(self._is_document, entries))

    def _is_document(self, entry: Entry) -> bool:
        return documents.role_of(entry) in self.assignments.documents()

    def _work_tops(self, entries: list[Entry]) -> dict[str, bool]:
        """Each top-level name that is or holds a model, and whether it is a file.

        Where there is no model at all, documents tell whose the files are.
        """
        holds = models.holds_model if models.holds_model(entries) else self.holds_work
        return {top: is_loose(group[0]) for top, group in by_top(entries).items() if holds(group)}

    def own(self, entries: list[Entry], owner: str) -> Upload:
        return Upload(Student(self.assignments.split(owner)[0]), entries)

    def sort(self, entries: list[Entry], folder: str, packed: bool) -> list[Upload]:
        """`folder` names the folder or archive, in case it turns out to be one student's."""
        tops = list(self._work_tops(entries))
        if len(tops) == 1 and "submissions" in words(tops[0]):
            # `submissions/` is still the class when a roster or a README lies beside it.
            within = inside(entry for entry in entries if entry.parts[0] == tops[0])
            if len(self._work_tops(within)) > 1 and self._reading(within) != _ONE:
                entries = within
        while (wrapper := self._wrapper(entries, folder, packed)) is not None:
            entries = inside(entries)
            folder = folder if self.is_generic(wrapper) else wrapper
        reading = self._reading(entries) or self._one_or_several(folder, entries)
        if reading == _ONE:
            return [self.own(entries, folder)]
        return self.sort_class(entries, folder) if reading else []

    def sort_class(self, entries: list[Entry], folder: str) -> list[Upload]:
        files: dict[str, list[Entry]] = defaultdict(list)
        companions, uploads = [], []
        for top, group in by_top(entries).items():
            if is_loose(group[0]):
                if group[0].kind == "link" and ("/" in top or "\\" in top):
                    continue
                if _starts_a_student(group[0]):
                    files[self._owner(group[0])] += group
                else:
                    companions += group
            elif top.startswith(".") and not models.holds_model(group):
                continue
            elif top.lower().endswith(names.MODELS) or self.assignments.split(top)[0] != top:
                files[self.assignments.split(_folder_stem(top))[0]] += group
            elif (reading := self._folder_reading(top, inside(group))) == _ONE:
                files[top] += inside(group)
            elif reading:
                uploads += self._section(top, inside(group))
        roles = {models.role_free(student): student for student in files}
        for entry in companions:
            options = (
                self._owner(entry),
                self.assignments.split(names.stem(entry.name).removesuffix("_predictions"))[0],
            )
            student = next((option for option in options if option in files), None)
            if student is None and models.is_architecture(entry):
                student = roles.get(models.role_free(entry.name), options[0])
            if student is None and self._is_document(entry):
                graded = self.assignments.wanted and documents.role_of(entry) == "table"
                student = self._author(
                    entry, files, bool(graded) or not models.holds_model(entries)
                )
            if student is not None:
                files[student].append(entry)
        return uploads + [
            Upload(Student(name, section=folder), theirs) for name, theirs in files.items()
        ]

    def _author(self, entry: Entry, known: Container[str], alone: bool) -> str | None:
        """`ana_report.pdf` is Ana's. Among models, `syllabus.pdf` is nobody's."""
        name = self.assignments.split(names.stem(entry.name))[0]
        starts = [name[: gap.start()] for gap in re.finditer("[-_ .]", name)]
        for option in (name, *reversed(starts)):
            if option in known or self.is_listed(option):
                return option
        return name if alone else None

    def _section(self, top: str, entries: list[Entry]) -> list[Upload]:
        """A folder of students within the class. One called `mnist` also names the assignment."""
        uploads = self.sort_class(entries, top)
        if not self.assignments.exactly(top):
            return uploads
        return [replace(u, entries=[e.at((top, *e.parts)) for e in u.entries]) for u in uploads]

    def _owner(self, entry: Entry) -> str:
        known = entry.name.lower().endswith((*_HANDED_IN, ".json", ".txt"))
        stem = names.stem(entry.name) if known else entry.name
        return self.assignments.split(stem.removesuffix("_weights") or stem)[0]

    def _wrapper(self, entries: list[Entry], owner: str, packed: bool) -> str | None:
        """The only folder, if it encloses a class or a project instead of naming a student."""
        tops = by_top(entries)
        if len(tops) != 1:
            return None
        [(top, group)] = tops.items()
        content = inside(group)
        if not content or models.is_keras_folder({e.name for e in content if is_loose(e)}):
            return None
        if self.is_listed(top):
            return None
        if self.is_generic(top) and not self.assignments.exactly(top):
            return top if packed or not any(map(str.isdigit, top)) else None
        people = [
            name
            for name, loose in self._work_tops(content).items()
            if (packed or not loose) and not self.is_generic(names.stem(name), not loose)
        ]
        same = packed and (top == names.original(owner) or self.assignments.exactly(top))
        return top if len(people) > 1 or same else None

    def _reading(self, entries: list[Entry]) -> str | None:
        """Whether a given folder holds one student or several. None if it may be either."""
        loose = {entry.name for entry in entries if is_loose(entry)}
        if models.is_keras_folder(loose) or "saved_model.pb" in loose:
            return _ONE
        # A data set's zip beside `trains.keras` is no classmate.
        tops = {top: file for top, file in self._work_tops(entries).items() if top != "data.zip"}
        files = [names.stem(t) for t, file in tops.items() if file or t != _folder_stem(t)]
        folders = [top for top, file in tops.items() if not file and top == _folder_stem(top)]
        ids = set(filter(None, map(self.assignments.exactly, files)))
        if len(folders) > 1 and all(map(self.assignments.exactly, [*folders, *files])):
            groups = by_top(entries)
            crowded = any(len(self._people_in(inside(groups[top]), top)) > 1 for top in folders)
            return _SEVERAL if crowded else _ONE
        if not all(
            self.is_generic(top, bool(ids)) and not self.assignments.exactly(top) for top in folders
        ):
            return _SEVERAL
        personal = [stem for stem in files if not self.is_generic(stem, bool(ids))]
        if personal:
            sure = any(self.is_listed(s) or self.assignments.split(s)[0] != s for s in personal)
            return _SEVERAL if sure or len(personal) > len(ids) else None
        # Beside one another, `cnn.keras` and `mlp.keras` may be meant as two students.
        anchored = ids or len(tops) == 1 or any("model" in words(stem) for stem in files)
        return _ONE if anchored else _SEVERAL

    def _folder_reading(self, top: str, entries: list[Entry]) -> str | None:
        """`late/ana.keras` and `late/bo.keras` may be one student's two tries, or two students."""
        people = self._people_in(entries, top)
        if len(people) < 2:
            return _ONE
        if not (self.is_listed(top) or is_numbered_team(top)) and (
            self.assignments.exactly(top)
            or all(map(is_numbered_team, people))
            or any(map(self.is_listed, people))
        ):
            return _SEVERAL
        return self._one_or_several(top, entries)

    def _people_in(self, entries: list[Entry], folder: str) -> set[str]:
        """The names in a folder that may be people's. Empty if one of them is the folder's own."""
        people = set()
        for entry in entries:
            if entry.kind == "file" and models.holds_model([entry]):
                stems = (
                    self.assignments.split(names.original(names.stem(p)))[0] for p in entry.parts
                )
                person = next((s for s in stems if self.is_listed(s) or self._is_personal(s)), "")
                if person == folder or (len(entry.parts) == 1 and not person):
                    return set()
                people.add(person)
        own = set(words(folder))
        if any(own and own <= set(words(person)) for person in people):
            return set()
        distinct = {p if is_numbered_team(p) else names.without_version(p) or p: p for p in people}
        return set(distinct.values()) - {""}

    def _is_personal(self, stem: str) -> bool:
        rest = names.without_version(stem)
        return is_numbered_team(stem) or (bool(rest) and not self.is_generic(rest))

    def _one_or_several(self, folder: str, entries: list[Entry]) -> str | None:
        """By the roster or the instructor's answer. Without either, the files wait."""
        tops = sorted(self._work_tops(entries))
        logins = (folder[dash.end() :] for dash in re.finditer("-", folder))  # `lab-3-mquill`
        if any(map(self.is_listed, (folder, *logins))) or is_numbered_team(folder):
            return _ONE
        key = f"one-student:{folder}"
        if (answer := self.known.answers.get(key)) in (_ONE, _SEVERAL):
            return answer
        text = f"The folder {folder} holds {', '.join(tops[:5])}. Is it one student's work?"
        choices = (
            Choice(_ONE, f"Yes, it is all by {folder}"),
            Choice(_SEVERAL, "No, each file or folder in it is another student's"),
        )
        inner = (self.assignments.split(names.stem(top))[0] for top in tops)
        concerned = (folder, *(name for name in inner if not self.is_generic(name)))
        self.wait(Question(key, text, concerned, choices), entries)
        return None

    def wait(self, question: Question, entries: Iterable[Entry]) -> None:
        self.questions.append(question)
        self.waiting += entries

    def settle_namesakes(self, uploads: list[Upload]) -> list[Upload]:
        """Decide who is who where a name comes twice: in two folders, or in two spellings."""
        by_name: dict[str, dict[str, list[Upload]]] = defaultdict(lambda: defaultdict(list))
        for upload in uploads:
            name = plain_id(names.original(upload.student.id))
            by_name[name][upload.student.section].append(upload)
        settled: list[Upload] = []
        repeated: dict[tuple[str, ...], list[list[Upload]]] = defaultdict(list)
        for folders in by_name.values():
            found = [one for same in folders.values() for one in self._one_spelling(same)]
            if len(folders) == 1 or len(found) != len(folders) or not all(folders):
                settled += found
            elif not self._compete(found) or self._is_one_listed_person(found[0].student.id):
                settled.append(_joined(found, by_folder=self._compete(found)))
            else:
                repeated[tuple(sorted(folders))].append(found)
        for sections, groups in repeated.items():
            settled += self._across_folders(sections, groups)
        return settled

    def _one_spelling(self, uploads: list[Upload]) -> list[Upload]:
        """`ana`, `Ana` and `ana (1)` in one folder."""
        spellings = sorted({upload.student.id for upload in uploads}, key=lambda s: (len(s), s))
        if len(spellings) == 1 or self.is_generic(spellings[0]):
            return uploads
        uploads = sorted(uploads, key=lambda upload: spellings.index(upload.student.id))
        listed = {tuple(self.known.directory.positions(Student(name))[1]) for name in spellings}
        if len(listed - {()}) > 1:
            return uploads
        key = f"same-person:{'|'.join(spellings)}"
        answer = self.known.answers.get(key)
        if answer == DIFFERENT:
            return uploads
        one_row = len(listed) == 1 and self._is_one_listed_person(spellings[0])
        if answer == SAME or one_row or not self._compete(uploads):
            return [_joined(uploads)]
        text = f"There is work under the names {' and '.join(spellings)}. Is it one person's?"
        choices = (
            Choice(SAME, "Yes, one person's"),
            Choice(DIFFERENT, "No, they are different people"),
        )
        entries = (entry for upload in uploads for entry in upload.entries)
        self.wait(Question(key, text, tuple(spellings), choices), entries)
        return []

    def _across_folders(self, sections: Sequence[str], groups: list[list[Upload]]) -> list[Upload]:
        """`Mon/group1` and `Tue/group1`. One answer settles every name that the folders share."""
        uploads = [upload for group in groups for upload in group]
        apart = [
            replace(u, student=replace(u.student, id=f"{u.student.section}/{u.student.id}"))
            for u in uploads
        ]
        question = folders_question(sections, [group[0].student.id for group in groups], sections)
        answer = self.known.answers.get(question.key, "")
        listed = match([upload.student for upload in apart], self.known.roster)
        if answer == DIFFERENT or all(u.student.id in listed.lines for u in apart):
            return apart
        if answer.startswith(SAME):
            last = answer.partition(":")[2]
            return [
                replace(upload, student=group[0].student)
                for group in groups
                for upload in sorted(group, key=lambda u: u.student.section == last)
            ]
        self.wait(question, (entry for upload in uploads for entry in upload.entries))
        return []

    def _is_one_listed_person(self, name: str) -> bool:
        return len(self.known.directory.positions(Student(name))[1]) == 1

    def _compete(self, uploads: list[Upload]) -> bool:
        """Whether two of them hold different models that may be for the same assignment."""
        held = [[e for e in upload.entries if models.holds_model([e])] for upload in uploads]
        held = [entries for entries in held if entries]
        named = [{self.assignments.in_path(e.parts, "") for e in entries} for entries in held]
        every = [name for names_ in named for name in names_]
        if len(held) < 2 or (None not in every and len(set(every)) == len(every)):
            return False
        return len({frozenset(map(_digest, entries)) for entries in held}) > 1


def _joined(uploads: list[Upload], by_folder: bool = False) -> Upload:
    entries = [
        entry.at((upload.student.section, *entry.parts)) if by_folder else entry
        for upload in uploads
        for entry in upload.entries
    ]
    return replace(uploads[0], entries=entries)


def _digest(entry: Entry) -> bytes:
    digest = hashlib.sha256()
    with suppress(Refusal):
        for chunk in chunks(entry, min(entry.size, 1 << 30)):
            digest.update(chunk)
    return digest.digest()


def _folder_stem(name: str) -> str:
    return names.stem(name) if name.lower().endswith(names.MODELS) else name


def _starts_a_student(entry: Entry) -> bool:
    named = entry.name.lower().endswith(_HANDED_IN)
    return named or entry.kind == "link" or models.looks_like_model(entry)
