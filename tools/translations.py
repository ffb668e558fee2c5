"""Bring grader/locale/*.po up to date with the texts in the source and the templates."""

import ast
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po, write_po

ROOT = Path(__file__).parent.parent
LOCALE = ROOT / "grader" / "locale"
LANGUAGES = {"pt": "European Portuguese", "it": "Italian", "id": "Indonesian"}

_FOLDERS = ("grader", "student_template", "assignments")
_JINJA = {"newstyle_gettext": "true", "silent": "false"}
# Babel's own header holds dates, which change at every run, and a made-up translator.
_HEADER = r"""# What students read, in {name}.
# The translations are model-written, and no native speaker has reviewed them.
# Keep placeholders and `code` as they are. `python tools/translations.py` adds new texts.
msgid ""
msgstr ""
"Language: {language}\n"
"MIME-Version: 1.0\n"
"Content-Type: text/plain; charset=utf-8\n"
"Content-Transfer-Encoding: 8bit\n"

"""


def texts(root: Path = ROOT) -> dict[str, list[str]]:
    """Each text with a word outside its placeholders, and the files that use it."""
    found: dict[str, list[str]] = {}
    for folder in _FOLDERS:
        for path in sorted((root / folder).rglob("*")):
            for text in _texts_in(path):
                if re.search(r"[A-Za-z]{2}", re.sub(r"\{.*?\}", "", text)):
                    found.setdefault(text, []).append(path.relative_to(root).as_posix())
    return found


def message_texts(path: Path) -> list[ast.expr]:
    """The text of each `Message(...)`. Babel's extractor misses a call inside an f-string."""
    calls = [
        node
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if node.func.id == "Message"
    ]
    return [call.args[0] for call in sorted(calls, key=lambda call: call.lineno)]


def _texts_in(path: Path) -> Iterator[str]:
    if path.suffix == ".py":
        yield from (str(n.value) for n in message_texts(path) if isinstance(n, ast.Constant))
    elif path.suffix in (".html", ".j2"):
        yield from (str(found[1]) for found in extract_from_file("jinja2", path, options=_JINJA))


def translated(language: str) -> dict[str, str]:
    """The finished entries of a catalogue. One marked fuzzy is ignored at run time."""
    with (LOCALE / f"{language}.po").open("rb") as source:
        entries = [entry for entry in read_po(source) if entry.id and entry.string]
    return {str(entry.id): str(entry.string) for entry in entries if not entry.fuzzy}


def po_file(language: str, wanted: Mapping[str, list[str]], known: Mapping[str, str]) -> bytes:
    catalog = Catalog()
    for text, names in wanted.items():
        entry = catalog.add(text, known.get(text, ""), [(name, 0) for name in names])
        if "%(" not in text:
            entry.flags.discard("python-format")  # Babel takes "95% interval" for a format.
    entries = io.BytesIO()
    write_po(entries, catalog, width=100, omit_header=True, include_lineno=False)
    header = _HEADER.format(name=LANGUAGES[language], language=language)
    return header.encode() + entries.getvalue().rstrip() + b"\n"


def main() -> None:
    wanted = texts()
    for language in LANGUAGES:
        known = translated(language)
        (LOCALE / f"{language}.po").write_bytes(po_file(language, wanted, known))
        print(f"{language}.po: {len(wanted.keys() - known.keys())} texts to translate")


if __name__ == "__main__":
    main()
