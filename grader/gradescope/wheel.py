"""A wheel of the running grader, however it was installed."""

import io
from base64 import urlsafe_b64encode
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import grader
from grader.errors import UsageError

# `starter` holds the built-in reference solutions.
_LEFT_OUT = {"starter", "__pycache__"}
_WHEEL = b"Wheel-Version: 1.0\nGenerator: keras-grader\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_wheel() -> tuple[str, bytes]:
    """The file's name and content. Needs no source checkout, build tool or network."""
    try:
        installed = distribution("keras-grader")
    except PackageNotFoundError:
        raise UsageError("Install the grader with pip before building a bundle.") from None
    package, name = Path(grader.__file__).parent, f"keras_grader-{installed.version}"
    members = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and _LEFT_OUT.isdisjoint(path.relative_to(package).parts)
    }
    members[f"{name}.dist-info/METADATA"] = (installed.read_text("METADATA") or "").encode()
    members[f"{name}.dist-info/WHEEL"] = _WHEEL
    record = [
        f"{path},sha256={urlsafe_b64encode(sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        for path, data in members.items()
    ]
    listing = f"{name}.dist-info/RECORD"
    members[listing] = "\n".join([*record, f"{listing},,\n"]).encode()
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for path, data in members.items():
            archive.writestr(path, data)
    return f"{name}-py3-none-any.whl", buffer.getvalue()
