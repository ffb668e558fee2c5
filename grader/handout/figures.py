"""The pictures that a lesson shows, which go into the handout beside the notebook."""

import io
import re
from collections.abc import Container, Iterator, Sequence
from html import unescape
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from grader.base.cells import Cell
from grader.base.errors import UsageError

_IMG = re.compile(r"""<img\b[^>]*?\ssrc\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+:|//", re.IGNORECASE)


def lesson_figures(
    cells: Sequence[Cell], folders: Sequence[Path], source: Path, handed_out: Container[str]
) -> dict[str, bytes]:
    """Each figure by its path, from the first of `folders` that has it.

    The lesson's folder also holds the whole data set, at `source`, which must not be included.
    """
    code = "\n".join(cell.source for cell in cells if cell.kind == "code")
    links = (link for cell in cells if cell.kind == "markdown" for link in _links(cell.source))
    figures = {}
    for link in links:
        name = PurePosixPath(unquote(re.split("[?#]", link)[0])).as_posix()
        if not link or _ADDRESS.match(link) or name in handed_out:
            continue
        problem = f"The lesson in {folders[0]} shows {name}"
        if name.startswith("/") or ".." in name.split("/") or re.search(r"[\\:]", name):
            raise UsageError(f"{problem}. Put the figure in that folder, and name it from there.")
        folder = next((folder for folder in folders if (folder / name).is_file()), None)
        if folder is None and name in code:
            continue  # The notebook draws it.
        if folder is None:
            raise UsageError(f"{problem}, which is not in that folder.")
        path = (folder / name).resolve()
        if path.is_relative_to(source.resolve()):
            raise UsageError(f"{problem}, which is part of the data and may be held out.")
        if not _is_picture(content := path.read_bytes(), path):
            raise UsageError(f"{problem}, which is not a picture. Save it as PNG, JPEG or SVG.")
        figures[name] = content
    return figures


def _links(markdown: str) -> Iterator[str]:
    """Where its pictures are, whether written in Markdown or in HTML. Code is passed over."""
    from markdown_it import MarkdownIt

    for block in MarkdownIt().parse(markdown):
        for token in (block, *(block.children or ())):
            if token.type == "image":
                yield str(token.attrs["src"])
            elif token.type in ("html_block", "html_inline"):
                html = re.sub(r"(?s)<!--.*?-->", "", token.content)
                yield from (unescape("".join(quoted)) for quoted in _IMG.findall(html))


def _is_picture(content: bytes, path: Path) -> bool:
    from PIL import Image

    if path.suffix.lower() == ".svg":
        return b"<svg" in content
    try:
        Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP", "BMP"))
    except (OSError, Image.DecompressionBombError):
        return False
    return True
