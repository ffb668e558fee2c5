"""Each student's report as an email: written to files, and sent only when that is asked for."""

import ipaddress
import os
import re
import smtplib
import ssl
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from email import policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from pathlib import Path
from urllib.parse import quote, urlsplit

from grader.base.errors import GraderError, UsageError
from grader.base.files import write_atomically
from grader.base.i18n import Message
from grader.course import Course
from grader.gradebook import Book, Email, open_gradebook
from grader.gradebook.standing import Standing
from grader.grading.edits import find_student
from grader.grading.grade import digest
from grader.grading.publish import run_lock
from grader.lms.sheets import Export, ExportRequest, is_awaited, require_current_overrides
from grader.roster import Directory

_ADDRESS = re.compile(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")
_POLICY = policy.SMTP.clone(cte_type="7bit")
_TLS_PORT, _SUBMISSION_PORT, _SECONDS_TO_WAIT = 465, 587, 60


@dataclass(frozen=True)
class Mailing:
    """How to send. What is left empty is read from the environment."""

    send: bool = False
    server: str = ""
    """`HOST` or `HOST:PORT`."""
    sender: str = ""
    resend: Collection[str] = ()
    """Students who get their message even if they may have had it."""

    @property
    def from_header(self) -> str:
        return self.sender or os.environ.get("GRADER_SMTP_FROM", "")


def export_email(course: Course, request: ExportRequest, mailing: Mailing) -> Export:
    """Write a message for each student who has a mark and an address of their own."""
    require_current_overrides(request)
    sender = mailing.from_header
    if (sender or mailing.send) and not (
        sender.isprintable() and _ADDRESS.fullmatch(parseaddr(sender)[1])
    ):
        raise UsageError('Give your own address, as in `--from "Ada Byron <ada@example.edu>"`.')
    notes: list[str] = []
    recipients = dict(_recipients(request, notes.append))
    folder = request.out / "email"
    with run_lock(course):  # Two runs at once would each send everything.
        for earlier in folder.glob("*.eml"):
            earlier.unlink()
        files = {}
        for address, standing in recipients.items():
            files[address] = folder / f"{quote(address, safe='@')}.eml"
            write_atomically(
                files[address], _message(request, standing, address, sender).as_bytes()
            )
        if mailing.send:
            with open_gradebook(course) as database:
                database.outlast_power_cuts()
                notes += _send(Book(database, request.assignment.id), recipients, files, mailing)
        else:
            notes.append(f"Messages written: {len(files)}. To send them, add `--send`.")
    return Export(list(files.values()), notes)


def _recipients(
    request: ExportRequest, note: Callable[[str], None]
) -> Iterator[tuple[str, Standing]]:
    def address_of(standing: Standing) -> str:
        student = standing.student
        return (student.email or (student.id if "@" in student.id else "")).strip()

    owners = Counter(address_of(standing).casefold() for standing in request.standings)
    for standing in request.standings:
        address, status = address_of(standing), standing.result.status
        if standing.score is None or status == "held":
            problem = f"the status is `{status}`"
        elif request.undecided and status == "missing" and not standing.override:
            problem = "some work waits for an answer, and may be theirs"
        elif is_awaited(standing):
            problem = "their work is not due yet"
        elif not address:
            problem = "no address is known. Check with a `--roster` that has an email column"
        elif not _ADDRESS.fullmatch(address):
            problem = f"`{address}` is not one email address"
        elif owners[address.casefold()] > 1:
            problem = f"another student also has the address {address}"
        else:
            yield address, standing
            continue
        note(f"{standing.student.id}: no message, as {problem}.")


def _message(request: ExportRequest, standing: Standing, address: str, sender: str) -> EmailMessage:
    assignment = request.assignment
    title = " ".join(assignment.local_title.split())
    text = Message(
        "{name}: your score for {title} is {score:g} out of {most:g}. Your report is attached. "
        "Open it in a browser.",
        {
            "name": standing.student.name or standing.student.id,
            "title": title,
            "score": standing.score or 0,
            "most": assignment.max_score,
        },
    )
    message = EmailMessage(_POLICY)
    if sender:
        message["From"] = sender
    message["To"] = address
    message["Subject"] = Message("Your report: {title}", {"title": title}).render(
        assignment.language
    )
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=parseaddr(sender)[1].partition("@")[2] or "localhost")
    message.set_content(text.render(assignment.language))
    message.add_attachment(request.page(standing), subtype="html", filename=f"{assignment.id}.html")
    return message


def _send(
    book: Book, recipients: dict[str, Standing], files: dict[str, Path], mailing: Mailing
) -> list[str]:
    """A message is recorded before it is handed over, so that no crash can make it go twice."""
    directory = Directory(standing.student for standing in recipients.values())
    again = {find_student(directory, name).id for name in mailing.resend}
    earlier, notes, due, unchanged = book.emails.all(), [], {}, 0
    for address, standing in recipients.items():
        last, student = earlier.get(address.casefold()), standing.student.id
        if last is None or last.content != _content(standing) or student in again:
            due[address] = standing
        elif last.sent:
            unchanged += 1
        else:
            notes.append(
                f"{student}: sending was cut off, so it may or may not have gone. To send it "
                f"again, add `--resend {student}`."
            )
    sent = 0
    if due:
        with closing(_connect(mailing)) as server:
            for address, standing in due.items():
                key, content = address.casefold(), _content(standing)
                try:
                    refusal = _envelope(server, parseaddr(mailing.from_header)[1], address)
                    if refusal is None:
                        book.emails.put(key, Email(standing.student, content, sent=False))
                        refusal = _hand_over(server, files[address].read_bytes())
                        accepted = Email(standing.student, content, sent=True)
                        book.emails.put(key, earlier.get(key) if refusal else accepted)
                except OSError as error:
                    raise GraderError(
                        f"The mail server stopped after {sent} of {len(due)} messages: {error}. "
                        f"Run the command again to go on. Nobody gets a message twice."
                    ) from error
                if refusal:
                    notes.append(f"{standing.student.id}: the server refused {address}: {refusal}")
                sent += not refusal
            with suppress(OSError):
                server.quit()
    return [*notes, f"Messages sent: {sent}. Sent before, and unchanged: {unchanged}."]


def _content(standing: Standing) -> str:
    """A student gets a new message only if their marks or comments have changed."""
    result, override = standing.result, standing.override
    items = [(item.points, item.comment) for item in result.checks]
    return digest(standing.score, result.max_score, items, override and override.reason)


def _envelope(server: smtplib.SMTP, sender: str, address: str) -> str | None:
    """Returns the server's words if it refuses this recipient."""
    code, words = server.mail(sender)
    if code != 250:
        raise smtplib.SMTPSenderRefused(code, words, sender)
    code, words = server.rcpt(address)
    if code in (250, 251):
        return None
    server.rset()
    return f"{code} {words.decode(errors='replace')}"


def _hand_over(server: smtplib.SMTP, message: bytes) -> str | None:
    """Returns the server's words if it refuses the message."""
    try:
        code, words = server.data(message)
    except smtplib.SMTPDataError as error:
        with suppress(OSError):
            server.rset()
        return str(error)
    return None if code == 250 else f"{code} {words.decode(errors='replace')}"


def _connect(mailing: Mailing) -> smtplib.SMTP:
    """Grades and passwords leave this machine only over TLS, to a server that proves its name."""
    name = mailing.server or os.environ.get("GRADER_SMTP_SERVER", "")
    try:
        parts = urlsplit(f"//{name}")
        host, port = parts.hostname, parts.port or _SUBMISSION_PORT
    except ValueError:
        host = None
    if not host:
        raise UsageError("Name your mail server, as in `--smtp smtp.example.edu:587`.")
    context = ssl.create_default_context()
    try:
        server: smtplib.SMTP
        if port == _TLS_PORT:
            server = smtplib.SMTP_SSL(host, port, timeout=_SECONDS_TO_WAIT, context=context)
        else:
            server = smtplib.SMTP(host, port, timeout=_SECONDS_TO_WAIT)
            if not _is_this_machine(host):
                server.starttls(context=context)
        server.ehlo_or_helo_if_needed()
        if password := os.environ.get("GRADER_SMTP_PASSWORD"):
            user = os.environ.get("GRADER_SMTP_USER") or parseaddr(mailing.from_header)[1]
            server.login(user, password)
    except (OSError, UnicodeError) as error:
        raise GraderError(f"Nothing was sent through {host}:{port}: {error}") from error
    return server


def _is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
