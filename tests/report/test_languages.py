import gettext
import io
import re
from pathlib import Path

import pytest
from babel.messages.extract import extract

import grader.report
from grader.base import i18n
from grader.report import render, result_json
from grader.spec.assignment import Titles


class Shouting(gettext.NullTranslations):
    """A catalogue that has every text: it changes the capitals of all but the placeholders."""

    def __init__(self):
        super().__init__()
        self.asked = set()

    def gettext(self, message):
        self.asked.add(message)
        return re.sub(r"\{.*?\}|(\w)", lambda m: m[1].upper() if m[1] else m[0], message)


def forget_translations():
    render.environment.cache_clear()
    i18n._translated.cache_clear()


@pytest.fixture
def catalogue(monkeypatch):
    shouting = Shouting()
    monkeypatch.setattr(i18n, "translations", lambda language: shouting)
    forget_translations()
    yield shouting
    forget_translations()


def test_every_word_of_a_student_page_is_translated(curve, catalogue, tmp_path):
    reports = curve.reports(tmp_path, b"salt", language="it", title="", leaderboard=True)
    page = reports.page(curve.graded("", 1, file_name="1", passed_over=("2",), days_late=1))
    text = re.sub("<.*?>", " ", page[page.index("<body>") : page.index("<footer>")], flags=re.S)
    text = re.sub(r"YOU ARE \w+", "", text)
    assert set(re.findall("[A-Za-z][a-z]{2,}", text)) == {"Flatten", "Dense", "tanh"}
    assert '<html lang="it">' in page


def test_numbers_follow_the_language(pictures, catalogue, tmp_path):
    standing = pictures.graded(score=7.5)
    page = pictures.reports(tmp_path, language="id").page(standing)
    assert "<b>7,5</b>" in page
    assert ">4.352<" in page
    assert "60,0%" in page
    assert result_json(standing, "id")["checks"][0]["requirement"] == "AT LEAST 60,0%"


def test_babel_finds_the_texts_of_the_templates():
    source = (Path(grader.report.__file__).parent / "templates/student.html").read_bytes()
    found = {text for _, text, _, _ in extract("jinja2.ext:babel_extract", io.BytesIO(source))}
    assert {"Passed", "Not met", "On the leaderboard you are {pseudonym}."} <= found


def test_the_overview_and_the_title_follow_the_language(curve, catalogue, tmp_path):
    reports = curve.reports(tmp_path, language="it", title="English", titles=Titles(it="TITOLO"))
    everyone = [curve.graded(str(n), units, file_name="1") for n, units in enumerate((1, 64))]
    reports.write_class([*everyone, curve.unrun("3", "missing")], [], [])
    page = (tmp_path / "index.html").read_text("utf-8")
    body = page[page.index("<body>") : page.index("<script>")]
    text = re.sub("<code>.*?</code>|<.*?>", " ", body, flags=re.S)
    assert set(re.findall("[A-Za-z][a-z]{2,}", text)) == {"grades", "similarity", "csv"}
    assert "TITOLO" in text
