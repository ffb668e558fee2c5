"""Small courses and data files for tests."""

import io
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from grader.course import Course

ASSIGNMENTS = Path(__file__).parents[2] / "assignments"
SETS = ("train", "validation", "held_out")


def course_with(root, *built_in, secret="a"):
    """A course with these built-in assignments and a fixed secret, so that tests are seeded."""
    for name in built_in:
        shutil.copytree(ASSIGNMENTS / name, root / "assignments" / name)
    root.mkdir(exist_ok=True)
    course = Course(root)
    (course.private / "secret").write_text(secret * 64)
    return course


def own_assignment(course, data, classes=("a", "b"), files=(), name="own"):
    """`data` is the text of the `[data]` table; no classes means a regression."""
    folder = course.root / "assignments" / name
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in dict(files).items():
        (folder / file).write_text(text)
    task = f'"classification"\nclasses = {list(classes)}' if classes else '"regression"'
    (folder / "assignment.toml").write_text(
        f'title = "Own"\ntask = {task}\n[data]\n{data}\n'
        '[[checks]]\nmetric = "loss"\nbar = 1\npoints = 1\n'
    )
    return course.assignment(name)


def rows_of(examples):
    return {row.tobytes() for row in examples.x}


def encoded(pixels, kind="PNG", **options):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, kind, **options)
    return out.getvalue()


def class_folders(root, folders, count=10):
    """Noisy pictures of assorted sizes, brighter in each next folder."""
    rng = np.random.default_rng(0)
    for level, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(0, 50, (20 + number % 5, 30, 3), np.uint8) + 60 * level
            (root / folder / f"{number}.png").write_bytes(encoded(pixels))
    return root
