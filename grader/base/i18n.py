"""Text that students read, kept as data until the moment it is shown in some language."""

import gettext
import io
import re
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

Language = Literal["en", "pt", "it", "id"]

# Narrower than `str.format` on purpose: a message that comes from a worker cannot reach attributes.
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(,|\.\d[f%g]|g))?\}")


@dataclass(frozen=True)
class Message:
    """An English sentence with `{name}` or `{name:.1%}` placeholders, and their values.

    `text` must be a literal at the call site, so that Babel can extract it for translation.
    """

    text: str
    values: "dict[str, str | int | float | Message]" = field(default_factory=dict)

    def render(self, language: Language = "en") -> str:
        text, placeholders = _translated(self.text, language)
        for name, style, written, after in placeholders:
            value = self.values.get(name, written)
            if isinstance(value, Message):
                value = value.render(language)
            elif not isinstance(value, str):
                value = format_number(value, style, language)
            text += value + after
        return text

    def longest_rendering(self) -> int:
        """About how long the text can get. Nested placeholders could make that astronomical."""
        sizes = {
            name: value.longest_rendering() if isinstance(value, Message) else len(str(value))
            for name, value in self.values.items()
        }
        used = sum(sizes.get(match[1], 0) for match in _PLACEHOLDER.finditer(self.text))
        return len(self.text) + max(used, sum(sizes.values()))


@lru_cache(maxsize=4096)
def _translated(text: str, language: Language) -> tuple[str, list[tuple[str, str, str, str]]]:
    """Return the text up to its first placeholder, and the placeholders.

    Each has its name, its style, the way it is written, and the text that follows it.
    """
    text = translations(language).gettext(text)
    first, *rest = _PLACEHOLDER.split(text)[::3]
    found = zip(_PLACEHOLDER.finditer(text), rest, strict=True)
    return first, [(match[1], match[2] or "", match[0], after) for match, after in found]


def format_number(value: float, style: str, language: Language) -> str:
    """Format as Python's `format` would, with the language's decimal and group marks."""
    text = format(value, style)
    return text if language == "en" else text.translate(_number_marks(language))


@cache
def _number_marks(language: Language) -> dict[int, str]:
    from babel.numbers import get_decimal_symbol, get_group_symbol

    locale = "pt_PT" if language == "pt" else language
    return {ord("."): get_decimal_symbol(locale), ord(","): get_group_symbol(locale)}


@cache
def translations(language: Language) -> gettext.NullTranslations:
    """The catalogue, compiled in memory so that only the `.po` files need to be kept."""
    if language == "en":
        return gettext.NullTranslations()
    from babel.messages.mofile import write_mo
    from babel.messages.pofile import read_po

    compiled = io.BytesIO()
    with (files("grader") / "locale" / f"{language}.po").open("rb") as source:
        write_mo(compiled, read_po(source))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)
