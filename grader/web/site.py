"""What the server keeps between requests, and the guards that every request passes."""

import hmac
import logging
import time
from collections import defaultdict
from threading import Event, Lock
from typing import Any
from urllib.parse import urlsplit

from flask import abort, current_app, g, redirect, request, url_for
from jinja2 import ChoiceLoader, Environment, PackageLoader
from werkzeug import Response

from grader.base.errors import GraderError
from grader.course import Course
from grader.gradebook import Book, open_gradebook
from grader.grading.attention import attention
from grader.grading.marking import Marking
from grader.report.render import environment
from grader.spec import Assignment
from grader.web.dealing import Dealer
from grader.web.links import Link, Links
from grader.web.question import Answers, Question

COOKIE = "grader-token"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; frame-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_QUIET_SECONDS, _LONGEST_WAIT_SECONDS = 5, 120


class Site:
    def __init__(self, course: Course, url: str) -> None:
        self.course = course
        self.url = url
        """Where people reach the server, which is another address behind a proxy."""
        self.links = Links(course)
        self._alias_key = hmac.digest(course.secret(), b"aliases", "sha256")
        self.dealer = Dealer(course)
        self.messages: dict[str, list[str]] = defaultdict(list)
        """For each marker, what their next page should tell them."""
        self.templates = _templates()
        self.marks_changed = Event()
        self._markings: dict[str, Marking] = {}
        self._answers: dict[tuple[str, str], Answers] = {}
        self._open_items: dict[str, tuple[object, int]] = {}
        self._lock = Lock()

    def address_of(self, link: Link) -> str:
        return f"{self.url}/enter?token={link.token}"

    def marking(self, assignment: str) -> Marking:
        if assignment not in self.course.ids:
            abort(404, "There is no such assignment.")
        with self._lock:
            if assignment not in self._markings:
                self._markings[assignment] = Marking(self.course, assignment)
                self.marks_changed.set()  # A server that was killed may have left reports behind.
            return self._markings[assignment]

    def question(self, assignment: str, item: str) -> Question:
        marking, answers = self.marking(assignment), self._answers.get((assignment, item))
        if answers is None or answers.source is not marking.work(item):
            answers = self._answers[assignment, item] = Answers(marking, item, self._alias_key)
        return Question(marking, item, answers)

    def open_items(self, spec: Assignment) -> int:
        """Count what needs attention. The class is read again only if something has changed."""
        with open_gradebook(self.course) as database:
            version = spec, Book(database, spec.id).version()
        if (known := self._open_items.get(spec.id)) is None or known[0] != version:
            known = self._open_items[spec.id] = version, attention(self.course, spec.id).count
        return known[1]

    def publish(self) -> None:
        """Rewrite the reports that marks have outdated."""
        for marking in list(self._markings.values()):
            try:
                marking.publish()
            except (GraderError, OSError) as error:
                logging.warning("The marks are saved, but the reports are not: %s", error)

    def keep_publishing(self) -> None:
        """A large class's tables take a while to write, so this waits for a pause in marking."""
        while self.marks_changed.wait():
            latest = time.monotonic() + _LONGEST_WAIT_SECONDS
            while self.marks_changed.is_set() and time.monotonic() < latest:
                self.marks_changed.clear()
                time.sleep(_QUIET_SECONDS)
            self.publish()


def site() -> Site:
    found: Site = current_app.extensions["site"]
    return found


def visitor() -> Link:
    link: Link = g.link
    return link


def page(template: str, **values: Any) -> str:
    link = g.get("link")
    messages = site().messages.pop(link.marker, []) if link else []
    values |= {"visitor": link, "messages": messages, "course": site().course.root.name}
    return site().templates.get_template(template).render(values)


def go_on(address: str, message: str = "") -> Response:
    if message:
        site().messages[visitor().marker].append(message)
    return redirect(address, 303)


def guard() -> None:
    """Refuse a request without a valid token, from another site, or for someone else's pages."""
    _ = request.host  # Reading it refuses a `Host` that is not among the trusted ones.
    if request.endpoint == "enter":
        return
    link = site().links.find(request.cookies.get(COOKIE, ""))
    if link is None or g.get("prefix", link.prefix) != link.prefix:
        abort(401, "Open your private link to come in. If it has been revoked, ask for a new one.")
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        abort(403, "This request came from another site. Open your private link again.")
    if request.method not in ("GET", "HEAD"):
        origin = urlsplit(request.headers.get("Origin", site().url)).netloc
        key = request.form.get("form_key", "").encode(errors="replace")
        is_ours = origin in (request.host, urlsplit(site().url).netloc)
        if not (is_ours and hmac.compare_digest(key, link.form_key.encode())):
            abort(403, "This form did not come from one of these pages. Nothing was changed.")
    g.link = link
    if request.blueprint != "marking" and not link.is_instructor:
        abort(403, "Only the instructor can open this.")


def add_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
    response.headers["Cache-Control"] = "no-store"
    return response


def _templates() -> Environment:
    """The reports' own environment, with their filters and templates, and ours beside them."""
    reports = environment("en")
    assert reports.loader
    templates = reports.overlay(loader=ChoiceLoader([PackageLoader("grader.web"), reports.loader]))
    templates.globals = {**reports.globals, "url_for": url_for, "visitor_link": visitor}
    return templates
