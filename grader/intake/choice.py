"""Which of a student's files are graded.

Only the name that the handout asks for, `<assignment>.keras`, puts one whole model before another.
Where that does not decide, every model is passed on, and the marks show whether it matters.
"""

import zipfile
from collections import defaultdict
from dataclasses import fields, replace

from grader.base.archives import Entry, Unpacker, first_bytes, too_many_files, without_litter
from grader.base.errors import Refusal
from grader.base.files import decode_text
from grader.base.model import ModelFile
from grader.intake import documents, models, names
from grader.intake.models import MOST_MODELS, Format, FoundFile
from grader.intake.names import Assignments
from grader.intake.submission import Part, Submission
from grader.lms.downloads import Upload

_PREDICTIONS_BYTES = 1 << 20
_NAMED_AT_MOST = 20
_FROM_UPLOAD = {f.name for f in fields(Upload)} & {f.name for f in fields(Submission)}


def choose(
    upload: Upload, assignments: Assignments, unpacker: Unpacker, in_class: bool
) -> tuple[list[Submission], set[str]]:
    """A submission for each assignment that the files name, and the sources of the files used."""
    chooser = _Chooser(upload, assignments, unpacker, in_class)
    return chooser.submissions(), chooser.used


class _Chooser:
    def __init__(
        self, upload: Upload, assignments: Assignments, unpacker: Unpacker, in_class: bool
    ) -> None:
        self.student, self.assignments, self.unpacker = upload.student, assignments, unpacker
        self.in_class, self.one_upload = in_class, not upload.may_be_several
        self.blank = Submission(**{name: getattr(upload, name) for name in _FROM_UPLOAD})
        self.used: set[str] = set()
        self.found = models.find(list(without_litter(upload.entries)), unpacker, self._may_matter)
        self.found = self._with_tables(self.found)
        self.predictions = [
            file.entry
            for file in self.found
            if file.entry.name.lower().endswith(".txt") and "predictions" in file.entry.name.lower()
        ]

    def submissions(self) -> list[Submission]:
        handed_in, taken = self._documents()
        groups: dict[str | None, list[FoundFile]] = defaultdict(list)
        for file in _contenders([file for file in self.found if file.entry not in taken]):
            if taken and file.format is Format.OTHER:
                continue
            groups[self._purpose(file.entry)].append(file)
        unnamed = groups.pop(None) if None in groups and len(groups) > 1 else []
        # Files that name no assignment stand in for a named one that is of no use.
        for group in groups.values():
            if not any(file.usable for file in group):
                group += unnamed
                unnamed = []
        submissions = []
        for assignment, group in groups.items():
            submissions.append(self._submission(assignment, group, unnamed))
            unnamed = []
        return [*submissions, *handed_in] or [self.blank]

    def _with_tables(self, found: list[FoundFile]) -> list[FoundFile]:
        """Where an assignment takes predictions, a table is graded and any model is not."""
        has_model = any(file.usable for file in found)

        def is_wanted(file: FoundFile) -> bool:
            purpose = self._purpose(file.entry)
            takes = "table" in self.assignments.documents(purpose)
            return (
                takes
                and documents.role_of(file.entry) == "table"
                and bool(purpose or not has_model)
            )

        tables = {file.entry for file in found if is_wanted(file)}
        # A student may have sent the handout's own tables back beside the answers.
        tables = {e for e in tables if names.stem(e.name) not in ("train", "validation")} or tables
        served = {self._purpose(entry) for entry in tables}

        def ranked(file: FoundFile) -> FoundFile:
            if file.entry in tables:
                return replace(file, format=Format.TABLE)
            return (
                replace(file, format=Format.OTHER) if self._purpose(file.entry) in served else file
            )

        return list(map(ranked, found)) if tables else found

    def _documents(self) -> tuple[list[Submission], set[Entry]]:
        """Also returns the files that are surely documents, and not a model's stand-in."""
        named = {self._named(file.entry) for file in self.found if file.usable}
        beside = named.pop() if len(named) == 1 else None
        groups: dict[tuple[str | None, str], list[Entry]] = defaultdict(list)
        for entry in (file.entry for file in self.found if not file.usable):
            assignment, role = self._named(entry) or beside, documents.role_of(entry)
            if role and role != "table" and role in self.assignments.documents(assignment):
                groups[assignment, role].append(entry)
                self.used.add(entry.source)
        found, taken = list[Submission](), set[Entry]()
        for (assignment, role), entries in groups.items():
            blank = replace(self.blank, assignment=assignment)
            found += documents.submissions_of(role, entries, blank, self.unpacker)
            if assignment or self.assignments.wanted:
                taken.update(entries)
        return found, taken

    def _submission(
        self, assignment: str | None, group: list[FoundFile], unnamed: list[FoundFile]
    ) -> Submission:
        """`unnamed` may be for this assignment or another, which only their shapes can tell."""
        group, unnamed = self._ordered(group, assignment), self._ordered(unnamed, None)
        usable = [file for file in group if file.usable]
        chosen = usable or group[:1]
        if len(usable) > 1:
            exact = [file for file in usable if self._is_exact(file.entry, assignment)]
            chosen = self._whole(exact) or self._whole(usable) or usable[:1]
        chosen = [*chosen, *self._whole([file for file in unnamed if file.usable])]
        if len(chosen) > MOST_MODELS:
            refusal = too_many_files(chosen[0].entry.shown)
            chosen = [replace(chosen[0], refusal=Refusal("review", refusal.code, refusal.message))]
        named = [file for file in (*group, *unnamed) if file.format <= Format.BROKEN]
        first, *others = (
            replace(option, passed_over=_others(named, file))
            for file in chosen
            for option in self._options(file)
        )
        return replace(first, alternatives=tuple(others))

    def _named(self, entry: Entry) -> str | None:
        if (
            self.in_class
            and entry.parts == (entry.name,)
            and names.stem(entry.name) == self.student.id
        ):
            return None  # Beside `bo.keras`, `iris.keras` is named for a student.
        return self.assignments.in_path(entry.parts, self.student.id)

    def _purpose(self, entry: Entry) -> str | None:
        return self._named(entry) or self.assignments.wanted

    def _is_exact(self, entry: Entry, assignment: str | None) -> bool:
        """Whether it has the name that was asked for. That says nothing against a later upload."""
        return self.one_upload and self.assignments.is_exactly(names.stem(entry.name), assignment)

    def _may_matter(self, archive: Entry, beside: list[FoundFile]) -> bool:
        """An archive stays shut only where the model that was asked for lies beside it."""
        purpose = self._purpose(archive)
        named = {self._purpose(file.entry) for file in beside}
        if any(map(self.assignments.documents, named)):  # It may hold the rest of the work.
            return True
        return self._is_exact(archive, purpose) or not any(
            self._is_exact(file.entry, purpose) for file in beside
        )

    def _ordered(self, group: list[FoundFile], assignment: str | None) -> list[FoundFile]:
        """The nearest miss first, to be explained. The order never decides between whole models."""

        def rank(file: FoundFile) -> tuple[object, ...]:
            stem, name = names.stem(file.entry.name), file.entry.name.lower()
            return (
                max(file.format, Format.PAIR),
                file.format is Format.MISTAKE and [not name.endswith(e) for e in names.MISTAKES],
                not name.endswith(names.MODELS) and not file.usable,
                stem.casefold() != (assignment or "").casefold(),
                self.assignments.mentioned(stem, "") != assignment,
                file.format,
                len(file.entry.parts),
            )

        def name_order(file: FoundFile) -> list[list[str]]:
            return [names.natural(names.stem(part).casefold()) for part in file.entry.parts]

        by_name = sorted(group, key=lambda file: (name_order(file), file.entry.parts), reverse=True)
        return sorted(by_name, key=rank)

    def _whole(self, files: list[FoundFile]) -> list[FoundFile]:
        """Without uploads that broke off, which start as well as the second try beside them."""
        if len(files) > MOST_MODELS:
            return files
        return [file for file in files if not self._is_cut_short(file)]

    def _is_cut_short(self, file: FoundFile) -> bool:
        if file.format is not Format.KERAS or file.members:
            return False
        try:
            return not zipfile.is_zipfile(self.unpacker.file(file.entry))
        except zipfile.BadZipFile:
            return True
        except Refusal as refusal:
            return refusal.code == "damaged-archive"

    def _options(self, file: FoundFile) -> list[Submission]:
        """The model with its predictions, or with each of several that may be its own."""
        model, refusal = self._unpacked(file)
        entries = [entry for entry in (file.entry, file.architecture) if entry]
        self.used |= {entry.source for entry in (*entries, *file.members)}
        name = " + ".join(entry.shown for entry in entries)
        options = [{"model": Part(name, model)}]
        predictions = self._predictions_for(file.entry)
        if len(predictions) == 1:
            options[0]["predictions"] = predictions[0]
        elif predictions:
            options = [
                {"model": Part(f"{name} + {part.name}", model), "predictions": part}
                for part in predictions
            ]
        blank = replace(self.blank, assignment=self._named(file.entry), refusal=refusal)
        return [replace(blank, parts=parts, modified=file.entry.modified) for parts in options]

    def _unpacked(self, file: FoundFile) -> tuple[ModelFile, Refusal | None]:
        refusal, unpacker = file.refusal, self.unpacker
        if refusal is None:
            try:
                if file.members:
                    return ModelFile(unpacker.folder(list(file.members))), None
                architecture = unpacker.file(file.architecture) if file.architecture else None
                return ModelFile(unpacker.file(file.entry), architecture), None
            except Refusal as late:
                refusal = late
        return ModelFile(unpacker.stand_in(file.entry, refusal)), refusal.with_traceback(None)

    def _predictions_for(self, model: Entry) -> list[Part]:
        """The different texts among the prediction files that lie nearest to the model."""

        def distance(entry: Entry) -> tuple[bool, int, bool]:
            elsewhere = self._named(entry) not in (None, self._purpose(model))
            shared = sum(entry.parts[:n] == model.parts[:n] for n in range(len(model.parts)))
            return elsewhere, -shared, self._named(entry) is None

        nearest = min(map(distance, self.predictions), default=None)
        parts: dict[str, Part] = {}
        for entry in [e for e in self.predictions if distance(e) == nearest][:MOST_MODELS]:
            try:
                text = decode_text(first_bytes(entry, _PREDICTIONS_BYTES))[0]
            except (Refusal, UnicodeError):
                continue
            parts.setdefault(text, Part(entry.shown, text=text))
            self.used.add(entry.source)
        return list(parts.values())


def _contenders(found: list[FoundFile]) -> list[FoundFile]:
    """Notebooks and the like count only where nothing is even named as a model."""
    named = [file for file in found if file.format <= Format.BROKEN]
    return named or [file for file in found if file.format is Format.MISTAKE] or found


def _others(files: list[FoundFile], chosen: FoundFile) -> tuple[str, ...]:
    return tuple(file.entry.shown for file in files if file is not chosen)[:_NAMED_AT_MOST]
