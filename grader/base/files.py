"""Turning a file's bytes into text, and writing files so that a reader never sees half of one."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import grader

# What spreadsheets and editors save. Rarer candidates only add wrong guesses on short files.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "gb18030", "cp949", "big5hkscs"),
)


def decode_text(content: bytes, encodings: Sequence[str] = _ENCODINGS) -> tuple[str, str]:
    """The text without its byte order mark, and which of the `encodings` it seems to be in.

    Raises `UnicodeError` if the bytes are not text.
    """
    import chardet

    found = chardet.detect(content, include_encodings=encodings, max_bytes=len(content) + 1)
    if found["encoding"] is None:
        raise UnicodeError("it is not text")
    return content.decode(found["encoding"]), found["encoding"].lower()


def ascii_outline(text: str) -> str:
    """What a wrong guess of the code page leaves of a word: `cão` and `Căo` both give `c_o`."""
    return re.sub(r"[^\x00-\x7f]+", "_", text).lower()


def write_atomically(path: Path, content: str | bytes) -> None:
    folder = path.parent
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{os.urandom(6).hex()}.partial"
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def package_files() -> dict[str, bytes]:
    """Read the grader's own package, without `starter`, which holds the built-in solutions."""
    package = Path(grader.__file__).parent
    return {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and {"starter", "__pycache__"}.isdisjoint(path.relative_to(package).parts)
    }


def toml_value(value: object) -> str:
    """JSON's strings and lists are TOML's too, except that TOML wants DEL escaped."""
    if isinstance(value, dict):
        pairs = (
            f"{k if k.isascii() else toml_value(k)} = {toml_value(v)}"
            for k, v in value.items()
            if v is not None
        )
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "".join(["[\n", *(f"  {toml_value(table)},\n" for table in value), "]"])
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
