"""Why something that was handed in could not be unpacked."""

from grader.errors import Refusal
from grader.i18n import Message


def link(name: str) -> Refusal:
    message = Message(
        "`{name}` is a link, or a path that leads out of your submission, so it was not read. "
        "Hand in the model file itself.",
        {"name": name},
    )
    return Refusal("invalid", "link", message)


def too_large(name: str, megabytes: int) -> Refusal:
    message = Message(
        "`{name}` unpacks to more than the limit of {limit:,} MB. "
        "Hand in the model file alone, and make it smaller if it is that large itself.",
        {"name": name, "limit": megabytes},
    )
    return Refusal("invalid", "too-large", message)


def too_intricate(name: str) -> Refusal:
    message = Message(
        "`{name}` holds too many files, or too many archives within archives. "
        "Hand in the model file alone.",
        {"name": name},
    )
    return Refusal("invalid", "too-many-files", message)


def damaged(name: str) -> Refusal:
    message = Message(
        "`{name}` is damaged or cut short, as after an upload that did not finish. "
        "Hand in the model file again, without packing it.",
        {"name": name},
    )
    return Refusal("invalid", "damaged-archive", message)


def unsupported(name: str) -> Refusal:
    message = Message(
        "`{name}` has a password, or is packed in a way that the grader cannot open. "
        "Hand in the model file itself, or an ordinary zip.",
        {"name": name},
    )
    return Refusal("review", "unsupported-archive", message)


def unreadable(name: str) -> Refusal:
    message = Message(
        "The instructor's copy of `{name}` could not be read, which is not your fault. "
        "Ask them to download it again.",
        {"name": name},
    )
    return Refusal("review", "unreadable-download", message)


def typed_text() -> Refusal:
    message = Message(
        "You handed in typed text or a web link, and no file. Upload the model file itself."
    )
    return Refusal("invalid", "no-file", message)
