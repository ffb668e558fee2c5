"""The Jinja environment behind every page. All text is escaped unless a template says otherwise."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any

import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from jinja2.runtime import Context
from markupsafe import Markup, escape

from grader.base.i18n import Language, Message, format_number
from grader.report.labels import STATUSES
from grader.scoring import wording
from grader.tasks import METRICS

_TEMPLATES = Path(__file__).with_name("templates")
_CODE = re.compile("`([^`]+)`")


def render(template: str, language: Language, **values: Any) -> str:
    return environment(language).get_template(template).render(values)


@cache
def environment(language: Language) -> Environment:
    def translate(text: str, **values: Any) -> str:
        return Message(text, values).render(language)

    def say(message: Message) -> Markup:
        return _with_code(message.render(language))

    def number(value: float | None, style: str = "g") -> str:
        return "–" if value is None else format_number(value, style, language)

    def figure(value: float | None, metric: str, bar: float | None = None) -> str:
        """Beside a `bar`, it has the digits that it takes to tell the two apart."""
        if value is not None and bar is not None and abs(value - bar) < 1e-3 * max(abs(bar), 1):
            return wording.figure(metric, value, bar).render(language)
        if METRICS[metric].is_share:
            return number(value, ".1%")
        return number(value, ",.0f" if value and 1e4 <= abs(value) < 1e9 else ".4g")

    def share(value: float) -> str:
        """Only all is 100%, and only none is 0%."""
        return number(min(max(value, 0.01), 0.99) if 0 < value < 1 else value, ".0%")

    jinja = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        bytecode_cache=_CompiledTemplates(),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Folding constants takes longer than it saves.
    )
    jinja.context_class = _Context
    names = _MetricNames(language)
    # Replacing Jinja's own globals too, since each rendering copies them.
    statuses = {status: word.render(language) for status, word in STATUSES.items()}
    jinja.globals = {"_": translate, "asset": _asset, "language": language}
    jinja.globals |= {"names": names, "statuses": statuses}
    jinja.filters |= {"say": say, "code": _with_code}
    jinja.filters |= {"number": number, "figure": figure, "share": share}
    return jinja


class _Context(Context):
    """Calls plain functions directly. Jinja would first spend longer than they take on asking
    whether they want its context, which only macros do here."""

    def call(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        if not isinstance(function, FunctionType):
            return super().call(function, *arguments, **named)
        named.pop("_block_vars", None)
        named.pop("_loop_vars", None)
        return function(*arguments, **named)


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps compiled templates beside Python's own bytecode, if that folder can be written."""

    def __init__(self) -> None:
        # Jinja notices a changed template, but not changed options, which this file sets.
        here = Path(__file__)
        name = f"template-{jinja2.__version__}-{here.stat().st_mtime_ns}-%s"
        super().__init__(str(here.with_name("__pycache__")), name)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


class _MetricNames:
    def __init__(self, language: Language) -> None:
        self._language = language

    def __getitem__(self, metric: str) -> str:
        return METRICS[metric].label.render(self._language)


@lru_cache(maxsize=4096)
def _with_code(text: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


@cache
def _asset(name: str) -> Markup:
    """A style sheet or script to inline. Jinja would take far longer to read it as a template."""
    return Markup((_TEMPLATES / name).read_text("utf-8"))
