"""Held-out examples in the files that an instructor adds, however these were saved."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from grader.base.errors import UsageError
from grader.course import Course
from grader.data.load import load_dataset
from grader.draft import draft
from tests.handout.courses import released

ROWS = 120


def made_up(kind, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, ROWS)).round(3)
    label = np.where(a > 0, "yes", "no")
    if kind == "numbers":
        return pd.DataFrame({"a": a, "b": b, "c": c, "label": label})
    if kind == "line":
        return pd.DataFrame({"x": np.arange(ROWS) / 4, "y": np.arange(ROWS) + a})
    if kind == "raw":
        town, gaps = rng.choice(["Faro", "Porto"], ROWS), np.where(c > 1, np.nan, c)
        return pd.DataFrame({"town": town, "a": a, "b": b, "c": gaps, "label": label})
    if kind == "text":
        texts = [" ".join(f"word{n}" for n in rng.integers(0, 50, 12)) for _ in label]
        return pd.DataFrame({"message": texts, "label": label})
    return pd.DataFrame({"date": pd.date_range("2020-01-01", periods=ROWS), "sales": a.cumsum()})


def drafted(tmp_path, kind):
    """A course with the assignment `own`, and its empty folder of files to hand out."""
    course = Course.init(tmp_path / "course")
    if kind == "pictures":
        x = np.random.default_rng(0).integers(0, 256, (ROWS, 8, 8, 3), np.uint8)
        np.savez(source := tmp_path / "all.npz", x=x, y=np.arange(ROWS) % 2)
    else:
        made_up(kind).to_csv(source := tmp_path / "all.csv", index=False)
    (folder := draft(course, "own", source) / "handout_files").mkdir()
    return course, folder


def refused(course, name, file):
    with pytest.raises(UsageError, match=f"{file} holds .* that own holds out"):
        released(course, name)


@pytest.mark.parametrize("kind", ["numbers", "line", "raw", "text", "series"])
def test_a_table_that_was_saved_again_is_found_and_another_is_not(tmp_path, kind):
    course, folder = drafted(tmp_path, kind)
    part = made_up(kind)[ROWS // 3 :]
    part[part.columns[::-1]].to_excel(folder / "more.xlsx", index=False)
    part.to_csv(folder / "more.csv", sep=";", decimal=",")
    part.to_csv(folder / "more.zip", compression={"method": "zip", "archive_name": "a.csv"})
    for name in ("more.xlsx", "more.csv", "more.zip"):
        refused(course, "own", name)
    shutil.rmtree(folder)
    folder.mkdir()
    made_up(kind, seed=1).to_csv(folder / "other.csv", index=False)
    if kind == "series":  # Held-out windows reach back into these public steps.
        made_up(kind)[: ROWS * 4 // 5].to_csv(folder / "public.csv")
    (folder / "notes.txt").write_text("Read me first.")
    assert (released(course, "own") / "other.csv").exists()


def test_numbers_without_their_names_are_found(tmp_path):
    course, folder = drafted(tmp_path, "numbers")
    x = made_up("numbers")[["a", "b", "c"]].to_numpy()
    np.save(folder / "x.npy", x.astype("float32"))
    np.savetxt(folder / "x.txt", x)
    refused(course, "own", "x.npy")
    refused(course, "own", "x.txt")


def test_pictures_are_found_in_arrays_and_archives_unless_they_are_public(tmp_path):
    course, folder = drafted(tmp_path, "pictures")
    dataset = load_dataset(course, course.assignment("own"))
    np.savez(folder / "public.npz", x=dataset.train.x, weights=np.ones((300, 300)))
    released(course, "own")
    np.savez(folder / "flat.npz", pixels=dataset.held_out.x[:5].reshape(5, -1) / 255)
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(dataset.held_out.x[0]).save(photos / "one.png")
    shutil.make_archive(folder / "photos", "gztar", photos)
    refused(course, "own", "flat.npz")
    refused(course, "own", "photos.tar.gz")


def test_a_table_that_an_earlier_assignment_handed_out_is_found(tmp_path):
    course, _ = drafted(tmp_path, "raw")
    (folder := course.root / "assignments/curve/handout_files").mkdir()
    made_up("raw").to_excel(folder / "explore.xlsx", index=False)
    released(course, "curve")
    refused(course, "own", "curve's explore.xlsx")


def test_rows_of_a_raw_table_in_a_lesson_are_found_unless_they_are_public(tmp_path):
    course, folder = drafted(tmp_path, "raw")
    dataset, lesson = load_dataset(course, course.assignment("own")), folder.parent / "lesson.md.j2"

    def show(examples):
        rows = "\n".join(f"| {t.decode()} | {a} | {b} | {c} |" for t, a, b, c in examples.x[:6])
        lesson.write_text(
            f'{{% extends "generic.md.j2" %}}\n{{% block lesson %}}\n{rows}\n'
            "```python slot=model\n```\n{% endblock %}\n"
        )

    show(dataset.train)
    released(course, "own")
    show(dataset.held_out)
    refused(course, "own", "own.ipynb")


def test_columns_with_few_values_may_match_by_chance(tmp_path):
    rng, course = np.random.default_rng(0), Course.init(tmp_path / "course")

    def people():
        return made_up("raw").assign(age=rng.integers(20, 50, ROWS))

    people().to_csv(tmp_path / "all.csv", index=False)
    (folder := draft(course, "own", tmp_path / "all.csv") / "handout_files").mkdir()
    people()[["town", "age"]].to_csv(folder / "others.csv", index=False)
    assert (released(course, "own") / "others.csv").exists()
