"""What models are fed, and what a release fixes."""

import errno
import io
import os
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import r2_score

from grader.base.errors import UsageError
from grader.course import Course
from grader.data.load import load_dataset, require_released
from grader.draft import draft
from grader.grading.shapes import AssignmentShapes
from grader.handout import release
from grader.inputs import as_inputs
from grader.inputs.base import fit_scaler
from grader.inputs.pictures import read_picture
from grader.tasks.regression import Regression

rng = np.random.default_rng(0)


@pytest.fixture
def course(tmp_path):
    course = Course.init(tmp_path / "course")
    rows = [
        f"{rng.normal(3 * (n % 3)):.4f},{rng.normal(n % 3, 0.3):.4f},{n / 7:.4f},{'abc'[n % 3]}"
        for n in range(200)
    ]
    (course.root / "t.csv").write_text("\n".join(["height,width,depth,kind", *rows]))
    draft(course, "kinds", course.root / "t.csv")
    release(course, course.assignment("kinds"))
    return course


def edit(course, name, old, new):
    path = course.root / "assignments" / name / "assignment.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return course.assignment(name)


def test_a_constant_target_counts_as_in_scikit_learn():
    truth = np.c_[rng.normal(size=30), np.zeros(30)]
    given = truth + rng.normal(0, 0.1, truth.shape)
    shifted = Regression().predictions(given + 0.1, truth + 0.1)  # Thirty 0.1s vary by rounding.
    assert shifted.measure("r2") == pytest.approx(r2_score(truth, given))


def test_a_constant_column_is_not_divided_by_rounding_noise():
    rows = np.full((30, 2), 0.1)
    offset, spread = fit_scaler(rows, "standard")
    assert spread.tolist() == [1, 1]
    assert (rows - offset) / spread == pytest.approx((rows - rows.mean(0)) / rows.std(0))


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8", "?"])
@pytest.mark.parametrize(
    "shape, top", [((20, 1), 2), ((40, 26), 2), ((30, 3), 90), ((20, 1, 1), 2)]
)
def test_a_series_keeps_its_values(shape, top, dtype):
    x = rng.integers(0, top, (10, *shape)).astype(dtype)
    read = as_inputs(x, None, "x")
    assert read.dtype == np.float64 and (read == x).all()


@pytest.mark.parametrize(
    "dtype, white, kind",
    [("f4", 1, "TIFF"), ("f4", 255, "TIFF"), ("i4", 65535, "TIFF"), ("u2", 65535, "PPM"),
     ("i4", 2**31 - 1, "TIFF"), ("u2", 255, "PNG"), ("f4", -3, "TIFF")],
)  # fmt: skip
def test_deep_pictures_keep_their_shades(dtype, white, kind):
    shades, file = np.linspace(0, 1, 64).reshape(8, 8), io.BytesIO()
    levels = shades * white if white > 0 else (1 - shades) * white
    Image.fromarray(levels.astype(dtype)).save(file, kind)
    assert read_picture(file.getvalue(), (8, 8)) == pytest.approx(shades * 255, abs=1.5)


@pytest.mark.parametrize("old, new", [('"standard"', '"min-max"'), ('"a", "b"', '"A", "b"')])
def test_a_change_after_release_is_refused_until_confirmed(course, old, new):
    changed = edit(course, "kinds", old, new)
    with pytest.raises(UsageError, match="was released with"):
        require_released(course, changed, load_dataset(course, changed))
    with pytest.raises(UsageError, match="was released with"):
        release(course, changed)
    release(course, changed, confirm=True)
    require_released(course, changed, load_dataset(course, changed))


def test_a_harmless_change_and_an_older_record_are_accepted(course):
    changed = edit(course, "kinds", '"standard"', '"standard"\naccept = ["raw"]')
    require_released(course, changed, load_dataset(course, changed))
    course.releases_file.write_text(course.releases_file.read_text().split("\n[preparation")[0])
    require_released(course, changed, load_dataset(course, changed))


def test_two_assignments_from_one_table_hold_out_the_same_rows(course):
    draft(course, "heights", course.root / "t.csv", label="height")
    release(course, course.assignment("heights"))
    kinds, heights = (load_dataset(course, course.assignment(n)) for n in ("kinds", "heights"))
    assert set(kinds.held_out.x[:, 2]) == set(heights.held_out.x[heights.held_out.x.dtype.names[1]])


@pytest.mark.parametrize("other_file", [False, True])
def test_another_split_of_the_same_rows_is_not_released(course, other_file):
    table = course.root / "t.csv"
    if other_file:
        head, *rows = [line.rpartition(",")[0] for line in table.read_text().splitlines()]
        table.write_text("\n".join([head, *sorted(rows)]))
    draft(course, "heights", table, label="height")
    if not other_file:
        edit(course, "heights", "split_as", "# split_as")
    with pytest.raises(UsageError, match=r"kinds hands out \d+ of the examples that heights"):
        release(course, course.assignment("heights"))


def test_a_regression_with_several_targets_is_known_by_its_shapes(course):
    x = rng.normal(size=(100, 7))
    np.savez(course.root / "two.npz", x=x, y=x[:, :2] * 2)
    draft(course, "two", course.root / "two.npz")
    for outputs, fitting in ((2, ["two"]), (1, [])):
        model = SimpleNamespace(input_shape=(7,), output_shape=(outputs,))
        assert AssignmentShapes(course).fitting(model) == fitting


def test_a_drive_without_hard_links_gets_its_secret(tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    assert len(Course(tmp_path).secret()) == 64
    assert sorted(path.name for path in (tmp_path / ".grader").iterdir()) == [
        ".gitignore",
        "secret",
    ]
