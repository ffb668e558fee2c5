"""Picking out what a student handed in beside the model: notebooks, PDFs and scripts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from grader.base.archives import MB, Entry, Unpacker
from grader.base.errors import Refusal
from grader.base.i18n import Message
from grader.base.model import ModelFile
from grader.intake.submission import Part, Submission

MOST_MEGABYTES = 50
_MOST_FILES = 20
_ENDINGS = {
    "notebook": (".ipynb", ".ipynb.json", ".ipynb.txt"),  # A browser may add the second ending.
    "pdf": (".pdf",),
    "script": (".py",),
    "table": (".csv", ".tsv", ".xlsx", ".csv.txt"),  # Predictions, which stand in for a model.
}


def role_of(entry: Entry) -> str | None:
    name = entry.name.lower()
    roles = (role for role, endings in _ENDINGS.items() if name.endswith(endings))
    return next(roles, None) if entry.kind == "file" else None


def submissions_of(
    role: str, entries: Iterable[Entry], blank: Submission, unpacker: Unpacker
) -> Iterator[Submission]:
    """Each notebook stands alone, as only one can count. PDFs or scripts are marked together."""
    chosen = sorted(entries, key=lambda entry: (len(entry.parts), entry.parts))[:_MOST_FILES]
    parts = [_part(entry, unpacker) for entry in chosen]
    if role == "notebook":
        for entry, part in zip(chosen, parts, strict=True):
            yield replace(blank, parts={role: part}, modified=entry.modified)
    else:
        roles = [role, *(f"{role}-{number}" for number in range(2, len(parts) + 1))]
        modified = max(entry.modified for entry in chosen)
        yield replace(blank, parts=dict(zip(roles, parts, strict=True)), modified=modified)


def _part(entry: Entry, unpacker: Unpacker) -> Part:
    try:
        if entry.size > MOST_MEGABYTES * MB:
            message = Message(
                "`{name}` is larger than the limit of {limit:,} MB. Clear its long outputs or "
                "shrink its pictures, and hand it in again.",
                {"name": entry.shown, "limit": MOST_MEGABYTES},
            )
            raise Refusal("invalid", "large-document", message)
        return Part(entry.shown, ModelFile(unpacker.file(entry)))
    except Refusal as refusal:
        stand_in = ModelFile(unpacker.stand_in(entry, refusal))
        return Part(entry.shown, stand_in, refusal=refusal.with_traceback(None))
