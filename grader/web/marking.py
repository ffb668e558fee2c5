"""The pages that every marker can open: progress, the answers to a question, and marking one."""

import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import takewhile
from typing import Any

from flask import Blueprint, abort, request, send_file
from pygments.formatters import HtmlFormatter
from werkzeug import Response

from grader.base.errors import UsageError
from grader.gradebook import assignments_in, open_gradebook
from grader.gradebook.marks import Mark
from grader.grading.marking import Conflict
from grader.spec import Assignment
from grader.spec.checks import ManualCheck
from grader.web.content import cells_html, markdown_html
from grader.web.question import Group, Question, content
from grader.web.site import go_on, page, site, visitor

pages = Blueprint("marking", __name__)

_QUESTION = "/<assignment>/mark/<item>"


@dataclass(frozen=True)
class Progress:
    spec: Assignment
    questions: list[Question]
    open_items: int

    @property
    def markers(self) -> list[str]:
        return sorted({name for question in self.questions for name in question.points_by_marker})


@pages.get("/")
def home() -> str:
    course, assignments, problems = site().course, [], []
    with open_gradebook(course) as database:
        names = sorted(set(assignments_in(database)) & set(course.ids))
    for name in names:
        try:
            spec, questions = course.assignment(name), _questions(name)
            if visitor().is_instructor:
                assignments.append(Progress(spec, questions, site().open_items(spec)))
            elif questions:
                assignments.append(Progress(spec, questions, 0))
        except UsageError as error:
            problems.append(str(error) if visitor().is_instructor else f"`{name}` cannot be read.")
    return page("home.html", assignments=assignments, problems=problems)


@pages.get(f"{_QUESTION}/")
def answers(assignment: str, item: str) -> str:
    site().dealer.release(visitor().marker)
    question, following = site().question(assignment, item), None
    if question.marked == question.total:
        unfinished = (q for q in _questions(assignment) if q.marked < q.total)
        following = next((q.address("deal") for q in unfinished), None)
    return page("answers.html", question=question, following=following)


@pages.get(f"{_QUESTION}/next")
def deal(assignment: str, item: str) -> Response:
    """Go to an unmarked answer that nobody else has open. One that was skipped comes last."""
    with site().dealer.turn:
        question, skipped = site().question(assignment, item), request.args.get("skipped", "")
        unmarked = question.unmarked()
        start = unmarked.index(skipped) + 1 if skipped in unmarked else 0
        alias = site().dealer.deal(visitor().marker, unmarked[start:] + unmarked[:start])
    if alias:
        return go_on(question.address("show", alias=alias))
    message = "Others are marking the answers that are left." if unmarked else ""
    return go_on(question.address("answers"), message)


@pages.get(f"{_QUESTION}/answer/<alias>")
def show(assignment: str, item: str, alias: str) -> str:
    question = site().question(assignment, item)
    group = question.group_of(alias, "alone" in request.args)
    return _marking_page(question, group, group.mark)


@pages.post(f"{_QUESTION}/answer/<alias>")
def save(assignment: str, item: str, alias: str) -> Response | tuple[str, int]:
    """Save the mark for exactly the work that the page showed, over the marks that it showed."""
    question, form = site().question(assignment, item), request.form
    revisions = dict(entry.partition(":")[::2] for entry in form["seen"].split())
    works = [question.work(shown) for shown in {alias: "", **revisions}]
    draft = Mark(
        *(works[0].student, item, works[0].stamp),
        points=number_from(form["points"]),
        lines=tuple(form.getlist("lines")),
        comment=form["comment"].replace("\r\n", "\n").strip(),
    )
    if draft.comment and not draft.is_given:
        raise UsageError("A comment needs a mark beside it. Choose a rubric line, or give points.")
    # This also makes it safe to send a mark again when the first answer was lost on its way.
    changed = [w for w in works if content(question.marks.get(w.student.id)) != content(draft)]
    expected = {question.work(shown).student.id: seen for shown, seen in revisions.items() if seen}
    message = ""
    if changed and (draft.is_given or expected):  # Skipping never clears a mark given meanwhile.
        try:
            saved = question.marking.save(
                *(item, changed, draft.points, draft.lines, draft.comment),
                marker=visitor().marker,
                expected=expected,
            )
        except Conflict:
            question = site().question(assignment, item)
            group = Group(alias, works, question.marks.get(works[0].student.id))
            return _marking_page(question, group, draft, _conflict(question, group, expected)), 409
        site().marks_changed.set()
        message = _saved(question, Group(alias, changed, saved[changed[0].student.id]))
    if form.get("then") == "previous":
        return go_on(question.address("show", alias=_previous(question, alias)), message)
    return go_on(question.address("deal", skipped=None if draft.is_given else alias), message)


@pages.post(f"{_QUESTION}/answer/<alias>/rubric")
def edit_rubric(assignment: str, item: str, alias: str) -> Response:
    question, key, marker = site().question(assignment, item), request.form["key"], visitor().marker
    if "remove" in request.form:
        question.marking.remove_line(item, key, marker)
    else:
        points = number_from(request.form["points"]) or 0
        question.marking.save_line(item, key or None, request.form["text"], points, marker)
    site().marks_changed.set()
    address = question.address("show", alias=alias, alone=request.args.get("alone"))
    return go_on(address, "The rubric is changed, for everyone who has that line." if key else "")


@pages.get(f"{_QUESTION}/answer/<alias>/file/<int:number>")
def kept_file(assignment: str, item: str, alias: str, number: int) -> Response:
    """A PDF goes to the browser's own viewer. Anything else can only be downloaded."""
    question = site().question(assignment, item)
    work = question.work(alias)
    if number >= len(work.files):
        abort(404, "There is no such file.")
    name = question.file_name(work, work.files[number])
    is_pdf = name.lower().endswith(".pdf")
    response = send_file(
        question.marking.path(work.files[number]).resolve(),
        "application/pdf" if is_pdf else "application/octet-stream",
        as_attachment=not is_pdf,
        download_name="".join(filter(str.isprintable, name)),
    )
    response.headers["Content-Security-Policy"] = "default-src 'none'; frame-ancestors 'self'"
    return response


@pages.get("/site.css")
def style() -> Response:
    return Response(_style_sheet(), mimetype="text/css")


@pages.get("/site.js")
def script() -> Response:
    return Response(_read("grader.web", "static/site.js"), mimetype="text/javascript")


def number_from(text: str) -> float | None:
    """None for an empty box. A decimal comma is taken for a point."""
    if not text.strip():
        return None
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(f"`{text}` is not a number such as 2 or 1.5.")
    return number


def _questions(assignment: str) -> list[Question]:
    items = site().course.assignment(assignment).items
    return [
        site().question(assignment, check.item) for check in items if isinstance(check, ManualCheck)
    ]


def _marking_page(question: Question, group: Group, draft: Mark | None, conflict: str = "") -> str:
    marking, item, work = question.marking, question.item.item, group.works[0]
    site().dealer.deal(visitor().marker, [group.alias])
    holder = site().dealer.holder(group.alias)
    marks = {question.alias(w): question.marks.get(w.student.id) for w in group.works}
    values: dict[str, Any] = {
        "seen": " ".join(f"{alias}:{m.revision if m else ''}" for alias, m in marks.items()),
        "holder": holder if holder != visitor().marker else None,
        "alone": request.args.get("alone"),
        "content": cells_html(marking.cells(work)),
        "asked": markdown_html(marking.question(item)),
        "model_answer": markdown_html(marking.model_answer(item)),
        "comments": question.comments(),
        "history": marking.history(item, work.student.id),
    }
    return page(
        "mark.html", question=question, group=group, draft=draft, conflict=conflict, **values
    )


def _conflict(question: Question, group: Group, expected: dict[str, str]) -> str:
    for work in group.works:
        mark = question.marks.get(work.student.id)
        if mark and mark.revision != expected.get(work.student.id):
            comment = f" (“{mark.comment}”)" if mark.comment else ""
            return (
                f"{mark.marker or 'An import'} gave {question.label(work)} "
                f"{_score(question, mark)}{comment} while you had it open. Save again to replace "
                f"that, or press L to leave it."
            )
    return "The mark was changed while you had it open. Save again to give yours."


def _saved(question: Question, group: Group) -> str:
    count = len(group.works)
    who = f"{count:,} students" if count > 1 else question.label(group.works[0])
    return f"Saved: {_score(question, group.mark)} for {who}."


def _score(question: Question, mark: Mark | None) -> str:
    points = question.points(mark)
    return "no mark" if points is None else f"{points:g} / {question.item.points:g}"


def _previous(question: Question, alias: str) -> str:
    """The answer that this marker marked before this one, or else this one."""
    mine = [g for g in question.groups() if g.mark and g.mark.marker == visitor().marker]
    mine.sort(key=lambda group: group.mark.when if group.mark else 0)
    work = question.work(alias)
    earlier = list(takewhile(lambda group: work not in group.works, mine))
    return earlier[-1].alias if earlier else alias


@cache
def _style_sheet() -> str:
    formatter = HtmlFormatter(style="friendly")
    code = formatter.get_token_style_defs(".work")  # type: ignore[no-untyped-call]
    sheets = _read("grader.report", "templates/page.css"), _read("grader.web", "static/site.css")
    return "\n".join([*sheets, *code])


def _read(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")
