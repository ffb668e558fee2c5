"""Settling what needs attention, in Chromium."""

import grader
from benchmarks.marking import Server
from grader.gradebook import Book, open_gradebook
from grader.integrity.copies import Pair
from grader.web.site import Site
from tests.grading.toy import DEADLINE


def click(tab, selector):
    tab.wait_for_load_state()
    tab.evaluate("document.body.classList.add('old')")
    tab.locator(selector).first.click()
    tab.wait_for_selector("body:not(.old), #problem:visible")


def test_each_decision_takes_one_click(toy, open_tab):
    toy.edit("", DEADLINE)
    late = "blobs_{}_attempt_2027-03-28-09-00-00_model.keras".format
    toy.check({late("ana"): "good", late("ben"): "good", late("cy"): "fair"})
    toy.check({"dee/first.keras": "good", "dee/second.keras": "poor"})
    with open_gradebook(toy.course) as database:  # These models are too small to be compared.
        Book(database, "blobs").similarity.put("", [Pair("ana", "ben", 1, "Alike.")])
    assert toy.scores() == {"ana": 9, "ben": 9, "cy": 3.6, "dee": None}
    with Server(toy.course) as server:
        tab = open_tab(server.link)
        click(tab, "text=Needs attention")
        click(tab, "#questions button:has-text('first')")
        click(tab, "#extensions .item:has-text('cy') >> text=Accept as on time")
        assert toy.scores() == {"ana": 9, "ben": 9, "cy": 4, "dee": 10}

        click(tab, "text=Compare side by side")
        assert "byte for byte" in tab.inner_text("header")
        assert tab.locator(".sides section:has-text('Dense')").count() == 2
        side = tab.locator(".sides section").last
        side.get_by_label("Score").fill("11")
        side.get_by_label("Reason").fill("Copied.")
        click(tab, ".sides section:last-child button")
        assert "from 0 to 10" in tab.inner_text("#problem")
        side.get_by_label("Score").fill("0")
        side.get_by_text("Set mark").click()
        tab.wait_for_selector("#overrides >> text=Copied.")
        assert toy.scores()["ben"] == 0
        click(tab, "#overrides >> text=Take back")
        assert toy.scores()["ben"] == 9

        click(tab, "#copies >> text=Dismiss")
        assert "no time from an LMS" in tab.inner_text("#notes")
        click(tab, "#notes >> text=Dismiss")
        assert "Nothing is waiting" in tab.inner_text("header")
        click(tab, "text=Class overview")
        assert "Nothing is waiting" in tab.inner_text("#attention")
        tab.fill("#search", "dee")
        click(tab, "#everyone tr:visible a")
        assert tab.inner_text(".score") == "10 / 10"
    for _ in range(2):
        grader.undo(toy.course)
    assert "byte for byte" in (toy.root / "reports/blobs/index.html").read_text("utf-8")


def test_the_count_of_open_items_follows_every_change(toy):
    toy.check({"ana/first.keras": "good", "ana/second.keras": "poor"})
    site, spec = Site(toy.course, "http://localhost"), toy.course.assignment("blobs")
    waiting = site.open_items(spec)
    (question,) = grader.open_questions(toy.course, "blobs")
    grader.answer(toy.course, "blobs", question.key, "first.keras")
    assert site.open_items(spec) == waiting - 1
    grader.undo(toy.course)
    assert site.open_items(spec) == waiting
