"""Small tables of each kind of input, and courses that were drafted from them."""

import io

import numpy as np
import pandas as pd

from grader.base.model import ArraySpec, Summary, feed
from grader.base.zips import read_zip
from grader.course import Course
from grader.data.load import load_dataset
from grader.draft import draft
from grader.scoring.exam import Exam
from tests.data.builders import course_with
from tests.scoring.exams import dense


def messages(count=400):
    """A message is spam if it starts with `win`."""
    rng = np.random.default_rng(0)
    spam = np.arange(count) % 3 == 0
    filler = [" ".join(f"w{n}" for n in rng.integers(0, 40, rng.integers(3, 8))) for _ in spam]
    texts = [
        f'{"WIN" if s else "Olá"}, "{words} <b>' for s, words in zip(spam, filler, strict=True)
    ]
    return pd.DataFrame({"label": np.where(spam, "spam", "ham"), "message": texts})


def weather(count=400):
    """No two values are equal, so a value tells which step it is from."""
    rng, steps = np.random.default_rng(0), np.arange(count)
    return pd.DataFrame(
        {
            "date": pd.date_range("2020-01-01", periods=count),
            "wind": rng.normal(size=count).round(6),
            "heat": (50 + 9 * np.sin(steps / 2) + rng.normal(0, 0.5, count)).round(6),
        }
    )


def passengers(count=300):
    rng = np.random.default_rng(0)
    sex = rng.choice(["female", "male"], count)
    return pd.DataFrame(
        {
            "survived": (sex == "female").astype(int),
            "name": [f"Name, Mr. N{n}" for n in range(count)],
            "sex": sex,
            "Age (years)": np.where(np.arange(count) % 5, rng.integers(1, 80, count), np.nan),
            "ticket": [f"PC {n}" if n % 4 == 0 else str(1000 + n) for n in range(count)],
            "port": rng.choice(["S", "C", ""], count),
        }
    )


def drafted(root, table, **options):
    course = Course.init(course_with(root / "course").root)
    table.to_csv(root / "table.csv", index=False)
    draft(course, "own", root / "table.csv", **options)
    return course


def exam_in(course, old="", new=""):
    spec = course.root / "assignments/own/assignment.toml"
    spec.write_text(spec.read_text("utf-8").replace(old, new), "utf-8")
    assignment = course.assignment("own")
    return Exam(assignment, load_dataset(course, assignment))


def kit_arrays(handout):
    return np.load(io.BytesIO(read_zip(handout.files["own_selfcheck.zip"])["public.npz"]))


class Function:
    """A model with the given inputs, whose answer is a NumPy function of them."""

    def __init__(self, answer, *inputs, output=(1,), layers=()):
        self.answer, specs = answer, tuple(ArraySpec(*each) for each in inputs)
        layers = (*layers, dense())
        self.summary = Summary("toy", "3", specs[0].shape, output, layers, 9, "onnx", "", specs)

    def predict(self, inputs):
        arrays = feed(self.summary.inputs, inputs.load()).values()
        answers = np.asarray(self.answer(*arrays), np.float32)
        return {"output": answers.reshape(-1, *self.summary.output_shape)}
