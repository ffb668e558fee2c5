"""Bring grader/locale/*.po up to date with the texts in the source and the templates."""

import re
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

ROOT = Path(__file__).parent.parent
_SOURCES = [("**.py", "python"), ("**.html", "jinja2"), ("**.j2", "jinja2")]
_JINJA = {"trimmed": "true", "newstyle_gettext": "true", "silent": "false"}
_KEYWORDS = {"Message": (1,), "_": (1,), "gettext": (1,), "ngettext": (1, 2)}


def texts() -> Catalog:
    """Everything that needs translating: any text with a word outside its placeholders."""
    catalog = Catalog()
    options = {pattern: _JINJA for pattern, method in _SOURCES if method == "jinja2"}
    for folder in ("grader", "student_template"):
        for name, _, text, _, _ in extract_from_dir(ROOT / folder, _SOURCES, options, _KEYWORDS):
            if re.search(r"[A-Za-z]{2}", re.sub(r"\{.*?\}", "", str(text))):
                catalog.add(text, locations=[(f"{folder}/{name}", None)])
    return catalog


def main() -> None:
    template = texts()
    for path in sorted((ROOT / "grader" / "locale").glob("*.po")):
        with path.open("rb") as source:
            catalog = read_po(source)
        catalog.update(template, no_fuzzy_matching=True, update_creation_date=False)
        with path.open("wb") as target:
            write_po(target, catalog, width=100, include_lineno=False, ignore_obsolete=True)
        print(f"{path.name}: {sum(not message.string for message in catalog)} texts to translate")


if __name__ == "__main__":
    main()
