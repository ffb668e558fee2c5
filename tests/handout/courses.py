"""Courses to release from, and ways to change them."""

import io
import json
import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from grader.course import Course
from grader.data import import_data
from grader.handout import release

IDS = Course(Path(__file__).parents[2]).ids
DOWNLOADS = ("cats-dogs", "cifar10", "mnist")


def new_course(root):
    course = Course.init(root)
    (course.private / "secret").write_text("5eed" * 16)
    return course


def small_course(root):
    """All nine assignments, with few pictures and with noise in place of the downloads."""
    course, rng = new_course(root), np.random.default_rng(0)
    for name in (*DOWNLOADS, "trains"):
        spec = root / "assignments" / name / "assignment.toml"
        spec.write_text(
            re.sub(
                r"(?m)^(train|validation|held_out|practice) = \d+$", r"\1 = 40", spec.read_text()
            )
        )
    for name in DOWNLOADS:
        assignment = course.assignment(name)
        x = rng.integers(0, 256, (200, *assignment.data.shape), np.uint8)
        y = np.arange(200) % len(assignment.classes)
        path = root / f"{name}.npz"
        np.savez(path, x_train=x[:150], y_train=y[:150], x_test=x[150:], y_test=y[150:])
        import_data(course, assignment, path)
    return course


def released(course, name, **options):
    return release(course, course.assignment(name), **options)


def replace_in(course, path, old, new):
    file = course.root / path
    text = file.read_text("utf-8")
    assert old in text
    file.write_text(text.replace(old, new), "utf-8")


def add_to_lesson(course, name, text):
    marker = "{% block lesson %}\n"
    replace_in(course, f"assignments/{name}/lesson.md.j2", marker, f"{marker}{text}\n")


def notebook_text(folder):
    cells = json.loads((folder / f"{folder.name}.ipynb").read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells)


def unpacked(content):
    """Every file inside a zip, however deep."""
    with ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            member = archive.read(name)
            yield from unpacked(member) if name.endswith((".zip", ".npz")) else [(name, member)]
