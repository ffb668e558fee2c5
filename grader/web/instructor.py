"""The instructor's own pages: what needs attention, the reports, and the assistants' links."""

from flask import Blueprint, abort, request, send_from_directory, url_for
from werkzeug import Response

from grader.gradebook.standing import Standing
from grader.grading import edits
from grader.grading.attention import attention, dismiss, notebook_of
from grader.grading.publish import standings, student_pages
from grader.web.content import cells_html
from grader.web.marking import number_from
from grader.web.site import go_on, page, site

pages = Blueprint("instructor", __name__)

# A report holds no markup that a student wrote, and has its own style sheet and script inline.
_REPORT_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@pages.get("/<assignment>/attention")
def show_attention(assignment: str) -> str:
    course = site().course
    spec = course.assignment(assignment)
    return page("decisions.html", assignment=spec, open=attention(course, assignment))


@pages.post("/<assignment>/answer")
def answer(assignment: str) -> Response:
    edits.answer(site().course, assignment, request.form["question"], request.form["choice"])
    return _back(assignment, "Your answer is recorded.")


@pages.post("/<assignment>/override")
def override(assignment: str) -> Response:
    """With no score, this takes the override back."""
    text, reason = request.form.get("score", "").strip(), request.form.get("reason", "")
    graded = edits.override(
        *(site().course, assignment, request.form["student"], number_from(text), reason),
        add=text.startswith(("+", "-")),
    )
    return _back(assignment, " ".join(map(_new_score, graded.affected[:5])))


@pages.post("/<assignment>/extend")
def extend(assignment: str) -> Response:
    """With no date, this takes the extension back."""
    due = request.form.get("due") or None
    edits.extend(site().course, assignment, request.form["student"], due)
    return _back(assignment, "The extension is recorded." if due else "The extension is withdrawn.")


@pages.post("/<assignment>/dismiss")
def dismiss_item(assignment: str) -> Response:
    dismiss(site().course, assignment, request.form["key"])
    return _back(assignment, "Dismissed. No mark was changed.")


@pages.get("/<assignment>/compare")
def compare(assignment: str) -> str:
    """The students of one item side by side, each with their model and notebook."""
    course = site().course
    found = [
        (topic, item)
        for topic in attention(course, assignment).topics
        for item in topic.items
        if item.standings and item.key == request.args.get("key")
    ]
    if not found:
        abort(404, "That item is no longer on the list.")
    topic, item = found[0]
    sides = [
        (standing, cells_html(notebook_of(course, assignment, standing.student.id)))
        for standing in standings(course, assignment, only=item.students)
    ]
    spec = course.assignment(assignment)
    return page("compare.html", assignment=spec, topic=topic, item=item, sides=sides)


@pages.get("/<assignment>/student")
def student_report(assignment: str) -> Response:
    course = site().course
    found = standings(course, assignment, only=[request.args.get("id", "")])
    if not found:
        abort(404, "There is no such student.")
    html = student_pages(course, assignment)(found[0])
    return Response(html, 200, {"Content-Security-Policy": _REPORT_POLICY}, "text/html")


@pages.get("/<assignment>/reports/<path:name>")
def report_file(assignment: str, name: str) -> Response:
    site().marking(assignment).publish()  # This also refuses a name that is no assignment's.
    response = send_from_directory(site().course.root / "reports" / assignment, name)
    response.headers["Content-Security-Policy"] = _REPORT_POLICY
    return response


@pages.get("/assistants")
def assistants() -> str:
    links = [link for link in site().links.all() if not link.is_instructor]
    return page("assistants.html", links=[(link.marker, site().address_of(link)) for link in links])


@pages.post("/assistants")
def add_assistant() -> Response:
    link = site().links.add(request.form["name"])
    return go_on(url_for(".assistants"), f"Send {link.marker} their link, and nobody else.")


@pages.post("/assistants/revoke")
def revoke_assistant() -> Response:
    site().links.revoke(name := request.form["name"])
    site().dealer.release(name)
    return go_on(url_for(".assistants"), f"The link of {name} no longer works. Their marks stay.")


def _new_score(standing: Standing) -> str:
    score = "no mark" if standing.score is None else f"{standing.score:g}"
    return f"{standing.student.name or standing.student.id} now has {score}."


def _back(assignment: str, message: str) -> Response:
    return go_on(url_for(".show_attention", assignment=assignment), message)
