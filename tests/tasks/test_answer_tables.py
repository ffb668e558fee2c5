"""Tables of predictions, as students save them."""

import numpy as np
import pytest

from grader.base.errors import Refusal
from grader.scoring.answer_table import read_answers
from tests.scoring.exams import line_exam, table_exam

PETS = table_exam(classes=("cat", "dog", "fish"), hand_in="predictions").assignment


def read(tmp_path, text, assignment=PETS, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_answers(tmp_path / "t.csv", assignment, 4, 1)


@pytest.mark.parametrize(
    "text",
    [
        "id,answer\n0,1\n1,0\n2,2\n3,1\n",
        "id,answer\r\n3,dog\r\n1,Cat\r\n0,DOG\r\n2, fish\r\n\r\n",
        "0,1\n1,0\n2,2\n3,1\n",
        "0,dog\n1,cat\n2,fish\n3,dog\n",
        "My answers\n\nID;Label\n2;fish\n0;dog\n1;cat\n3;dog\n",
        ",Id,Predicted\n0,3,1\n1,2,2\n2,1,0\n3,0,1\n",
        "label\tid\n1\t0\n0\t1\n2\t2\n1\t3\n",
        "id,width,answer\n0,7,1\n1,7,0\n2,7,2\n3,7,1\n",
        "0.000e+00 1.000e+00\n1.000e+00 0.000e+00\n2.000e+00 2.000e+00\n3.000e+00 1.000e+00\n",
        "id,fish,dog,cat\n0,.1,.8,.1\n1,0,0,1\n2,.5,.3,.2\n3,.2,.7,.1\n",
        "id;p0;p1;p2\n0;0,1;0,8;0,1\n1;1;0;0\n2;0,2;0,3;0,5\n3;0,1;0,7;0,2\n",
        "id,0,1,2\n0,-1,4,0\n1,3,-2,0\n2,-5,-4,-1\n3,0,9,1\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_layout_gives_the_same_answers(tmp_path, text, encoding):
    answers = read(tmp_path, text, encoding=encoding)
    assert answers.argmax(1).tolist() == [1, 0, 2, 1]
    np.testing.assert_allclose(answers.sum(1), 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,answer\n0,1\n1,0\n3,1\n", "Missing: `2`."),
        ("id,answer\n0,1\n1,0\n2,2\n3,1\n1,0\n", "Repeated: `1`."),
        ("id,answer\n1,1\n2,0\n3,2\n4,1\n", "Missing: `0`. Unknown: `4`."),
        ("id,answer\n0,1\n1,\n2,2\n3,1\n", "no answer: `1`"),
        ("id,answer\n0,1\n1,nan\n2,2\n3,1\n", "no answer: `1`"),
        ("id,answer\n0,cat\n1,cow\n2,dog\n3,dog\n", "not classes: `cow`"),
        ("id,answer\n0,1\n1,2\n2,3\n3,1\n", "not classes: `3`"),
        ("id,dog,cat,bird\n0,1,0,0\n1,1,0,0\n2,1,0,0\n3,1,0,0\n", "has the columns"),
        ("answer\n1\n0\n2\n1\n", "has the columns `answer`"),
        ("", "could not be read"),
    ],
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(Refusal) as refused:
        read(tmp_path, text)
    said = refused.value.message.render()
    assert refused.value.status == "invalid" and cause in said and str(tmp_path) not in said


def test_answers_that_may_be_names_or_numbers_are_not_guessed(tmp_path):
    grades = table_exam(classes="123", hand_in="predictions").assignment
    assert read(tmp_path, "0,1\n1,2\n2,3\n3,1", grades).argmax(1).tolist() == [0, 1, 2, 0]
    assert read(tmp_path, "0,0\n1,1\n2,2\n3,0", grades).argmax(1).tolist() == [0, 1, 2, 0]
    with pytest.raises(Refusal) as refused:
        read(tmp_path, "0,1\n1,2\n2,2\n3,1", grades)
    assert refused.value.status == "review"


@pytest.mark.parametrize("column", ["0.9 0.2 0.6 0", "2.5 -1 0.3 -7", "True False True False"])
def test_one_column_may_score_the_second_of_two_classes(tmp_path, column):
    two = table_exam(classes=("ham", "spam"), hand_in="predictions").assignment
    rows = [f"{number},{cell}" for number, cell in enumerate(column.split())]
    assert read(tmp_path, "\n".join(["id,answer", *rows]), two).argmax(1).tolist() == [1, 0, 1, 0]


def test_a_regression_keeps_its_numbers(tmp_path):
    line = line_exam(hand_in="predictions").assignment
    answers = read(tmp_path, "Id;Price\n1;2,5\n0;-1\n3;1e3\n2;0", line)
    assert answers.tolist() == [[-1], [2.5], [0], [1000]]


def test_only_held_out_metrics_can_judge_a_table():
    with pytest.raises(ValueError, match="only by a `metric`"):
        table_exam("[{architecture={max_depth=2}, points=1}]", hand_in="predictions")


@pytest.mark.parametrize(
    "text",
    [
        "id,answer\n0,cão\n1,leão\n2,cão\n3,cão\n",
        "id,leão,cão\n0,0,1\n1,1,0\n2,0,1\n3,0,1\n",
    ],
)
def test_a_misread_code_page_costs_no_mark(tmp_path, monkeypatch, text):
    animals = table_exam(classes=("cão", "leão"), hand_in="predictions").assignment
    monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": "cp1252"})
    assert read(tmp_path, text, animals, "cp1252").argmax(1).tolist() == [0, 1, 0, 0]
    monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": "cp1250"})
    with pytest.raises(Refusal) as refused:
        read(tmp_path, text, animals, "cp1252")
    assert refused.value.status == "review"
