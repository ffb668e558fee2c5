"""LMS downloads and sheets for a made-up class of any size, with the oddities of real ones."""

import csv
import io
import json
import stat
import tarfile
import unicodedata
import zipfile
from dataclasses import dataclass

NOTEBOOK = b'{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'
APPLE_DOUBLE = b"\x00\x05\x16\x07Mac OS X"
NAMES = (
    *("Ana Silva", "Ana Silva", "ANA SILVA", "José Conceição", "Иван Петров", "李 明"),
    *("Zoë [Z] O'Neil", "=1+1 Formula", "Bobby <b>Tags", "Nguyễn Thị Hoa", "Mara Quill"),
)


@dataclass(frozen=True)
class Link:
    target: str


def zipped(files, flagged=True, method=zipfile.ZIP_DEFLATED):
    """`files` maps a path to bytes, to a `Link`, or to None for a folder."""

    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):  # As macOS does it: decomposed, and without the flag.
            return unicodedata.normalize("NFD", self.filename).encode(), self.flag_bits

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            info = (zipfile.ZipInfo if flagged else Unflagged)(name + "/" * (content is None))
            if isinstance(content, Link):
                info.external_attr, content = (stat.S_IFLNK | 0o777) << 16, content.target
            archive.writestr(info, content or b"", method)
    return buffer.getvalue()


def tarred(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, Link):
                info.type, info.linkname, content = tarfile.SYMTYPE, content.target, b""
            elif content is None:
                info.type, content = tarfile.DIRTYPE, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def write_tree(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content)
    return root


def unzipped(model, prefix=""):
    with zipfile.ZipFile(io.BytesIO(model)) as archive:
        return {prefix + name: archive.read(name) for name in archive.namelist()}


def outline(tag):
    """The members of a `.keras` file with no network in them, which is all that intake sees."""
    weights = b"\x89HDF\r\n\x1a\n" + str(tag).encode()
    config = b'{"class_name": "Sequential"}'
    return zipped({"metadata.json": b"{}", "config.json": config, "model.weights.h5": weights})


# Each takes the model that must be graded and a decoy. None of these needs folders.
WAYS = {
    "plain": lambda m, _: {"net.keras": m},
    "renamed": lambda m, _: {"model (1).KERAS": m},
    "brackets": lambda m, _: {"[final] modèle 2.keras": m},
    "keras.zip": lambda m, _: {"net.keras.zip": m},
    "no extension": lambda m, _: {"net": m},
    "with notebook": lambda m, _: {"lab.ipynb": NOTEBOOK, "net.keras": m, "data.csv": b"1,2"},
    "several": lambda m, d: {"net_v9.keras": d, "net_v10.keras": m},
    "zip of folder": lambda m, d: {
        "work.zip": zipped(
            {
                "__MACOSX/Trabalho/ação/._net.keras": APPLE_DOUBLE,
                "Trabalho/.ipynb_checkpoints/z.keras": d,
                "Trabalho/Thumbs.db": b"\0",
                "Trabalho/lab.ipynb": NOTEBOOK,
                "Trabalho/ação/out/net.keras": m,
            },
            flagged=False,
        )
    },
    "tar": lambda m, _: {"work.tar.gz": tarred({"./a/b/._net.keras": b"0", "./a/b/net.keras": m})},
    "zip in zip": lambda m, _: {"a.zip": zipped({"a\\b.zip": zipped({"net.keras": m})})},
    "unpacked, zipped": lambda m, _: {"net.zip": zipped(unzipped(m, "net.keras/"))},
    "unpacked, loose": lambda m, _: unzipped(m),
    "outside member": lambda m, d: {"a.zip": zipped({"../../z.keras": d, "net.keras": m})},
}
FAULTS = {
    "notebook only": lambda m, _: {"lab.ipynb": NOTEBOOK},
    "truncated zip": lambda m, _: {"work.zip": zipped({"net.keras": m})[:200]},
    "link": lambda m, _: {"work.tar": tarred({"net.keras": Link("../other.keras")}, "w")},
    "empty": lambda m, _: {},
}


@dataclass(frozen=True)
class Person:
    index: int
    name: str
    way: str
    files: dict

    @property
    def number(self):
        return 4000 + self.index

    @property
    def username(self):
        return f"u_{self.index}"

    @property
    def email(self):
        return f"u{self.index}@example.edu"

    @property
    def sortable(self):
        first, _, last = self.name.rpartition(" ")
        return f"{last}, {first}"


def people(size, model=outline, decoy=None):
    """`model(i)` gives the bytes that student `i` means to have graded."""
    ways = list((WAYS | FAULTS).items())
    return [
        Person(
            i,
            NAMES[i] if i < len(NAMES) else f"Student{i} {NAMES[i % len(NAMES)].split()[-1]}",
            ways[i % len(ways)][0],
            ways[i % len(ways)][1](model(i), decoy or outline("decoy")),
        )
        for i in range(size)
    ]


def moodle(everyone, ending="/", anonymous=False):
    """`ending` is `/`, `_/` before Moodle 4.1, or `_` without folders."""
    files = {}
    for p in everyone:
        prefix = (
            f"{'Participant' if anonymous else p.name}_{p.number}_assignsubmission_file{ending}"
        )
        files |= {prefix + name: content for name, content in p.files.items()}
        if not p.files and ending.endswith("/"):
            files[prefix[:-1]] = None
    return files


def canvas(everyone):
    """Every tenth student is late."""
    return {
        f"{''.join(filter(str.isalnum, p.sortable.lower()))}"
        f"{'_LATE' * (p.index % 10 == 9)}_{p.number}_{90000 + 10 * p.index + i}_{name}": content
        for p in everyone
        for i, (name, content) in enumerate(p.files.items())
    }


def blackboard(everyone, time="2027-03-04-17-05-09"):
    files = {}
    for p in everyone:
        stem = f"Lab_3_{p.username}_attempt_{time}"
        files[f"{stem}.txt"] = f"Name: {p.name} ({p.username})\r\nAssignment: Lab_3\r\n".encode()
        files |= {f"{stem}_{name}": content for name, content in p.files.items()}
    return files


def brightspace(everyone, time="Mar 4, 2027 505 PM", joint="/"):
    return {"index.html": b"<html>"} | {
        f"{p.number}-63001 - {p.name} - {time}{joint}{name}": content
        for p in everyone
        for name, content in p.files.items()
    }


def gradescope(everyone):
    files, manifest = {}, "---\n"
    for p in everyone:
        folder = f"submission_{p.number}"
        files |= {f"assignment_7_export/{folder}/{name}": data for name, data in p.files.items()}
        manifest += (
            f"{folder}:\n  :submitters:\n  - :name: {json.dumps(p.name, ensure_ascii=False)}\n"
            f"    :sid: '0{p.number}'\n    :email: {p.email}\n"
            f"  :created_at: 2027-03-04 17:05:09.123456000 Z\n  :score: 0.0\n"
            f"  :history:\n  - :submitters:\n    - :name: Someone Else\n"
            f"    :created_at: 2020-01-01 00:00:00.000000000 Z\n"
        )
    return files | {"assignment_7_export/submission_metadata.yml": manifest.encode()}


def forms(everyone):
    return {
        f"Your model (File responses)/{stem} - {p.name}{dot}{extension}": content
        for p in everyone
        for name, content in p.files.items()
        for stem, dot, extension in [name.partition(".")]
    }


def as_csv(rows, encoding="utf-8-sig", **options):
    csv.writer(out := io.StringIO(), **options).writerows(rows)
    return out.getvalue().encode(encoding)


def moodle_worksheet(everyone, marks=(), maximum="100.00", time="-"):
    marks = dict(marks)
    header = "Identifier,Full name,Email address,Status,Grade,Maximum Grade,Grade can be changed"
    header += ",Last modified (submission),Last modified (grade),Feedback comments"
    return [header.split(",")] + [
        [
            *(f"Participant {p.number}", p.name, p.email, "Submitted for grading -  - "),
            *(marks.get(p.index, ""), maximum, "Yes", time, "-", ' Said "well done",\nin class.'),
        ]
        for p in everyone
    ]


def canvas_gradebook(everyone, marks=(), title="Blobs"):
    marks = dict(marks)
    identity = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
    return [
        [*identity, "Quiz 1 (11)", f"{title} (12)", "Current Score"],
        ["", "", "", "", "", "Manual Posting", "", ""],
        ["    Points Possible", "", "", "", "", "5.00", "20.00", "(read only)"],
        *(
            [
                *(p.sortable, str(p.number), f"00{p.index}1", p.username, "A"),
                *("4.50", marks.get(p.index, ""), "90.00"),
            ]
            for p in everyone
        ),
        ["Student, Test", "99", "", "f00d", "A", "", "", ""],
    ]
