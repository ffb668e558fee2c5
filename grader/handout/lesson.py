"""Rendering a lesson through its layout."""

import json
import re
import traceback
from collections.abc import Mapping
from pathlib import Path

import jinja2

from grader.base.cells import Cell
from grader.base.errors import UsageError
from grader.base.i18n import Language, translations
from grader.handout.cells import split_cells

LESSON = "lesson.md.j2"

_HIDDEN_BRACE = "\ufdd0"
"""Stands for a `{` that Jinja must not see. Unicode keeps this character out of all text."""
_DOUBLED_BRACES = re.compile(r"\{\{(?! )[-+\d\s.,*/()]*\}\}|(?<=[_^])\{\{[-+\d\s.,]*\}\}")


def render_lesson(
    folder: Path, layouts: Path, language: Language, context: Mapping[str, object]
) -> tuple[Cell, ...]:
    """The lesson in `language` where it has been translated, and else as it was written."""
    translated = folder / f"lesson.{language}.md.j2"
    path = translated if translated.exists() else folder / LESSON
    try:
        text = _environment([folder, layouts], language).get_template(path.name).render(context)
    except jinja2.TemplateNotFound as error:
        raise UsageError(
            f"There is no template {error.name} in {folder} or {layouts}. A lesson can be as "
            f'short as `{{% extends "generic.md.j2" %}}`; `grader init` restores the layouts.'
        ) from None
    except Exception as error:  # A template can raise whatever a Python expression can.
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{f.filename}, line {f.lineno}" for f in frames if f.filename.endswith(".j2")]
        braces = isinstance(error, jinja2.TemplateSyntaxError | jinja2.UndefinedError)
        hint = " Braces that are LaTeX or code go between {% raw %} and {% endraw %}." * braces
        message = f"{places[-1] if places else path}: {str(error).rstrip('.')}.{hint}"
        raise UsageError(message) from error
    return split_cells(text.replace(_HIDDEN_BRACE, "{"), str(path))


def _environment(folders: list[Path], language: Language) -> jinja2.Environment:
    files = jinja2.FileSystemLoader(folders, encoding="utf-8-sig")

    def only_templates(name: str) -> tuple[str, str, None]:
        """The lesson's folder also holds the whole data set, which must not be included."""
        if not name.endswith(".j2"):
            raise UsageError(f"A lesson can include only `.j2` templates, not {name}.")
        source, filename, _ = files.get_source(environment, name)
        return _without_text_braces(source), filename, None

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(only_templates),
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.i18n"],
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.install_gettext_translations(translations(language), newstyle=True)  # type: ignore[attr-defined]
    environment.filters["text"] = _as_text
    environment.filters["literal"] = lambda text: json.dumps(text, ensure_ascii=False)
    return environment


def _without_text_braces(source: str) -> str:
    """Hide the braces that Jinja would swallow without an error: `{#anchor}` and `2^{{10}}`."""
    source = _DOUBLED_BRACES.sub(lambda found: found[0].replace("{", _HIDDEN_BRACE), source)
    return re.sub(
        r"\{(?=#)",
        lambda brace: "{" if _opens_comment(source, brace.start()) else _HIDDEN_BRACE,
        source,
    )


def _opens_comment(source: str, start: int) -> bool:
    """Not if a plain `}` closes this brace, and the next `#}` has an opening of its own."""
    end, depth = source.find("#}", start + 2), 0
    for place in range(start, len(source) if end < 0 else end):
        depth += {"{": 1, _HIDDEN_BRACE: 1, "}": -1}.get(source[place], 0)
        if depth == 0:
            return end >= 0 and "{#" not in source[place : end + 1]
    return True


def _as_text(value: object) -> str:
    """On one line, and with nothing that Markdown would read as markup."""
    line = re.sub(r"([\\`*_\[\]|#$])", r"\\\1", " ".join(str(value).split()))
    return line.replace("&", "&amp;").replace("<", "&lt;")
