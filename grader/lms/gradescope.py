"""Gradescope's export, whose folders are numbered and whose students are in a YAML file.

Marks go back through an autograder, which `grader.exports.gradescope` builds.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import IO

from grader.base.archives import READ_ERRORS, inside
from grader.base.errors import UsageError
from grader.lms.downloads import Download, Folder, Upload
from grader.roster.student import Student

NO_MARK = ("error", "review", "held", "pending")
"""The statuses for which the autograder's score only stands in for a mark."""

_MANIFEST = "submission_metadata.yml"


def read(folder: Folder) -> Download | None:
    """Each of a submission's several submitters gets an upload of the same files."""
    manifest = next((entry for entry in folder.entries if entry.parts == (_MANIFEST,)), None)
    if manifest is None or manifest.open is None:
        return None
    import yaml

    people: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    written, unmarked = {}, set()
    try:
        with manifest.open() as stream:
            for path, value in _scalars(stream):
                match path:
                    case (name, ":submitters", index, key):
                        people[name][index][key] = value
                    case (name, ":created_at"):
                        written[name] = value
                    case (name, ":results", "extra_data", "status") if value in NO_MARK:
                        unmarked.add(name)
    except (yaml.YAMLError, *READ_ERRORS) as error:
        raise UsageError(f"{_MANIFEST} cannot be read: {error}. Export it again.") from None
    uploads, notes = [], []
    for name, submitters in people.items():
        time = _time(written.get(name, ""))
        if name in unmarked:
            who = " and ".join(_student(details, name).id for details in submitters.values())
            notes.append(f"{who}: the score in Gradescope is no mark. Replace it with this one.")
        uploads += [
            Upload(
                _student(details, name),
                inside(folder.tops.get(name, [])),
                time,
                team=name if len(submitters) > 1 else "",
                unread_time="" if time else written.get(name, ""),
            )
            for details in submitters.values()
        ]
    others = (e for e in folder.entries if e.kind != "folder" and e.parts[0] not in people)
    strays = [entry for entry in others if entry is not manifest]
    return Download("gradescope", uploads, strays, [manifest], notes)


def _student(details: dict[str, str], folder: str) -> Student:
    name, email, number = (details.get(key, "") for key in (":name", ":email", ":sid"))
    identity = email.lower() or number or f"{name}_{folder}"
    return Student(identity, name, "gradescope", email=email, number=number)


def _time(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(r" (?=Z$|[-+][\d:]+$)", "", text))
    return None


def _scalars(stream: IO[bytes]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each value with the keys that lead to it. The file holds every result, so it is streamed."""
    import yaml

    path: list[str] = []
    open_nodes: list[tuple[bool, int]] = []  # Whether each is a mapping, and its items so far.
    anchors: dict[str | None, str] = {}
    for event in yaml.parse(stream, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.CollectionEndEvent):
            open_nodes.pop()
            path.pop()
        if not isinstance(event, yaml.NodeEvent):
            continue
        value = anchors.get(event.anchor, "") if isinstance(event, yaml.AliasEvent) else ""
        if isinstance(event, yaml.ScalarEvent):
            value = anchors[event.anchor] = event.value
        is_key = False
        if open_nodes:
            mapping, count = open_nodes[-1]
            open_nodes[-1] = mapping, count + 1
            is_key = mapping and count % 2 == 0
            if is_key or not mapping:
                path[-1] = value if is_key else str(count)
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((isinstance(event, yaml.MappingStartEvent), 0))
            path.append("")
        elif not is_key:
            yield tuple(path), value
