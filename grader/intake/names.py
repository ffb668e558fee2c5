"""What the name of a file or a folder says: its kind, its assignment, or nothing personal."""

import re
from collections.abc import Collection, Mapping

from grader.lms.downloads import ARCHIVES as ARCHIVES
from grader.lms.downloads import MODELS as MODELS
from grader.roster import words
from grader.roster.owners import GENERIC_WORD

MISTAKES = (
    *(".pb", ".tflite", ".pt", ".pth", ".onnx", ".safetensors", ".ckpt", ".pkl", ".pickle"),
    *(".joblib", ".ipynb", ".py"),
)
"""What is handed in instead of a Keras model, the nearest miss first."""

_ENDINGS = "|".join(map(re.escape, (*MODELS, *ARCHIVES, *MISTAKES, ".weights", ".json", ".txt")))
_EXTENSIONS = re.compile(rf"(?<=.)(({_ENDINGS})( ?\(\d+\))?)+$|(?<=.)\.\w{{1,5}}$", re.IGNORECASE)
_COPY = re.compile(r" ?\(\d+\)$| - copy$| copy( \d+)?$", re.IGNORECASE)

_VERSION = re.compile(
    r"first|second|third|last|latest|old|new|try|attempt|test|draft|copy|version|backup|epoch"
    r"|good|bad|better|big|small|deep|dense|simple|baseline|improved|fixed|data|dataset|\w?"
)


def stem(name: str) -> str:
    """`net.weights.h5` and `net.keras.zip` both give `net`."""
    return _EXTENSIONS.sub("", name)


def original(stem: str) -> str:
    """Without what a browser or a file manager adds to a second copy."""
    return _COPY.sub("", stem)


def without_version(stem: str) -> str:
    """`digits_v2` and `digits_final` both give `digits`. A long number may be an id, and stays."""
    bare = (re.sub(r"(?<!\d)\d\d?$", "", word) for word in words(stem))
    return " ".join(w for w in bare if not (_VERSION.fullmatch(w) or GENERIC_WORD.fullmatch(w)))


def natural(text: str) -> list[str]:
    """A sort key by which `v10` follows `v9`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


class Assignments:
    """The course's assignment ids, as they turn up in names."""

    def __init__(
        self,
        ids: Collection[str],
        wanted: str | None = None,
        documents: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        self._documents = documents or {}
        self.wanted = wanted
        """The one that a file is for unless its name says otherwise."""
        self._ids = {" ".join(words(name)): name for name in sorted(ids, key=len, reverse=True)}

    def documents(self, assignment: str | None = None) -> set[str]:
        """The kinds of document that it takes or, if it is unknown, that any assignment takes."""
        name = self.wanted or assignment
        return {r for key, roles in self._documents.items() if name in (None, key) for r in roles}

    def exactly(self, stem: str) -> str | None:
        return self._ids.get(" ".join(words(original(stem))))

    def mentioned(self, stem: str, student: str) -> str | None:
        """The one id in `stem`. In the files of a student called Iris, `iris` is only her name."""
        if exact := self.exactly(stem):
            return exact
        text, own, found = f" {' '.join(words(stem))} ", words(student), []
        for spelled, name in self._ids.items():
            if f" {spelled} " in text and spelled not in own:
                text = text.replace(f" {spelled} ", " ")
                found.append(name)
        return found[0] if len(found) == 1 else None

    def in_path(self, parts: tuple[str, ...], student: str) -> str | None:
        """By the file's own name, or else by the nearest folder or archive around it."""
        owner, own = self.split(stem(parts[-1]))
        if own and owner == student:
            return own
        return next(filter(None, (self.mentioned(stem(p), student) for p in reversed(parts))), None)

    def is_exactly(self, stem: str, assignment: str | None) -> bool:
        """Whether this is the name that the handout asks for, or a copy such as `trains (1)`."""
        found = self.exactly(stem) or self.exactly(re.sub(r"-\d+$", "", stem))
        return found is not None and found == assignment

    def split(self, stem: str) -> tuple[str, str | None]:
        """`<student>_<id>` as its two halves, and anything else as a student."""
        plain = original(stem)
        for cut in (i for i, letter in enumerate(plain) if letter == "_" and i):
            if name := self.exactly(plain[cut + 1 :]):
                return plain[:cut], name
        return stem, self.exactly(stem)

    def is_generic(self, stem: str, numbered: bool = False) -> bool:
        """Whether anyone might use this name: `best_model`, `trains`, and if `numbered`, `lab3`."""
        text = f" {' '.join(words(original(stem)))} "
        for spelled in self._ids:
            text = text.replace(f" {spelled} ", " model ")
        rest = (re.sub(r"\d", " ", text) if numbered else text).split()
        return bool(rest) and all(map(GENERIC_WORD.fullmatch, rest))
