"""Text: a model gets the strings themselves, or token ids from the assignment's vocabulary."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import Refusal, UsageError
from grader.base.i18n import Message
from grader.base.model import Arrays, ArraySpec, Shape, Summary
from grader.inputs.base import InputKind, Source, described, packed_text, unpacked_text
from grader.inputs.columns import choose_columns, labelled_source

if TYPE_CHECKING:
    from grader.data.dataset import Dataset
    from grader.spec.data import Convention, Data, Preprocessing
    from grader.tables.columns import DataTable
    from grader.tasks.base import Task

RESERVED = (b"", b"[UNK]")
"""As in `TextVectorization`, id 0 is padding and id 1 is any word outside the vocabulary."""
DEFAULT_VOCABULARY, DEFAULT_LENGTH = 10_000, 100

_PUNCTUATION = string.punctuation.encode()
_BASELINE_WORDS = 1000
_LONGEST_SHOWN = 300


def words(text: bytes) -> list[bytes]:
    """Split a text as `TextVectorization` does by default, which changes only ASCII characters."""
    return text.lower().translate(None, _PUNCTUATION).split()


@dataclass(frozen=True, eq=False)
class TextInputs(InputKind):
    """Each example is one text, stored as UTF-8 bytes."""

    vocabulary: dict[bytes, int] = field(default_factory=dict)
    """The id of each token, in the order of the ids."""
    most_tokens: int = DEFAULT_VOCABULARY

    name = "text"
    usual_scale = "raw"
    accepted = ("pre-padded",)
    diagnosed = ()
    telling_gain = 0.3
    nan_advice = Message(
        "Your model answers NaN or infinity for some texts. Averaging over a text with no tokens "
        "does that, and so does too high a learning rate. Take out `mask_zero=True` before an "
        "average, or lower the rate, and train a new model."
    )

    def from_table(self, table: DataTable, data: Data, task: Task) -> Source:
        """Several columns, such as a subject and a body, are joined. A text needs a word."""
        columns = choose_columns(table, data)
        if numeric := [c.name for c in columns.inputs if c.kind != "text"]:
            raise UsageError(
                f"{table.path}: `{numeric[0]}` holds no text. List it in `data.ignore`, or name "
                f"it in `data.label`."
            )
        cells = columns.inputs[0].cells
        for column in columns.inputs[1:]:
            cells = np.strings.strip(cells + " " + column.cells)
        x, notes = packed_text(cells, "texts")
        # Averaging over no tokens gives NaN, which must not surprise a model when it is graded.
        worded = np.array([bool(text.translate(None, _PUNCTUATION).strip()) for text in x])
        source = labelled_source(table, columns, task, x, worded, ("text",), notes)
        unnamed = len(columns.labels) == 1 and (not table.headed or source.columns[1] == "text")
        return replace(source, columns=("text", "label")) if unnamed else source

    def stored(self, x: NDArray[Any], where: object) -> NDArray[Any]:
        if x.dtype.kind not in "SU" or x.size != len(x):
            raise UsageError(
                f"{where}: a text assignment needs one string for each example. For token ids, "
                f'set `inputs = "arrays"` and `scale = "raw"`.'
            )
        return packed_text(unpacked_text(x.reshape(-1)), "texts")[0]

    def fitted(self, train: NDArray[Any], steps: Preprocessing) -> TextInputs:
        """The commonest words of the training texts come first, and ties go by the alphabet."""
        counts = Counter(word for text in _each(train) for word in words(text))
        most = steps.vocabulary or DEFAULT_VOCABULARY
        tokens = [*RESERVED, *sorted(counts, key=lambda word: (-counts[word], word))][:most]
        return TextInputs({token: number for number, token in enumerate(tokens)}, most)

    def problem_with(self, steps: Preprocessing, shape: Shape) -> str | None:
        if steps.scale != "raw" or steps.grey or steps.crop:
            return "token ids are never scaled, so leave out `scale`, `grey` and `crop`"
        if set(steps.accept or ()) - set(self.accepted):
            return "for text, `accept` can hold only `pre-padded`"
        if (steps.length or DEFAULT_LENGTH) >= self.most_tokens:
            return "`length` must be below `vocabulary`"
        return None

    def prepare(
        self,
        x: NDArray[Any],
        steps: Preprocessing,
        train: NDArray[Any],
        convention: Convention | None,
    ) -> NDArray[Any]:
        return self._ids(x, steps.length or DEFAULT_LENGTH, convention)

    def given_to(self, specs: tuple[ArraySpec, ...], shape: Shape) -> tuple[ArraySpec, ...]:
        """A model chooses its own length. An input as wide as the vocabulary is a bag of words."""
        if not specs:
            return (ArraySpec("ids", shape, "int32"),)
        if len(specs) == 1 and specs[0].is_text:
            return (ArraySpec("text", (), "string"),)
        if len(specs) > 1 or len(own := specs[0].shape) != 1:
            message = Message(
                "Your model takes {found}, but this assignment gives each text as one string or "
                'as one row of token ids. Start it with `keras.Input(shape=(1,), dtype="string")` '
                "and a `TextVectorization` layer, or with `keras.Input(shape={wanted})` and an "
                "`Embedding` layer.",
                {"found": described(specs), "wanted": str(shape)},
            )
            raise Refusal("invalid", "input-shape", message)
        if own != shape and own[0] in (len(self.vocabulary), self.most_tokens):
            return (ArraySpec("words", own),)
        return (ArraySpec("ids", own, "int32"),)

    def offered(self, shape: Shape) -> tuple[ArraySpec, ...]:
        return (ArraySpec("ids", shape, "int32"), ArraySpec("text", (), "string"))

    def require_layers(self, summary: Summary, given: tuple[ArraySpec, ...]) -> None:
        embeddings = (layer for layer in summary.layers if layer.kind == "Embedding")
        rows = max((layer.parameters // layer.output_shape[-1] for layer in embeddings), default=0)
        if given[0].name == "ids" and 0 < rows < len(self.vocabulary):
            message = Message(
                "Your model's `Embedding` knows {found:,} token ids, but this assignment's "
                "vocabulary has {wanted:,}. Use `keras.layers.Embedding({wanted}, 16)` with the "
                "handout's vocabulary, or put your own `TextVectorization` layer inside the model.",
                {"found": rows, "wanted": len(self.vocabulary)},
            )
            raise Refusal("invalid", "vocabulary", message)

    def arrays(
        self,
        x: NDArray[Any],
        dataset: Dataset,
        convention: Convention | None,
        given: tuple[ArraySpec, ...],
    ) -> Arrays:
        (spec,) = given
        if spec.is_text:
            return {spec.name: unpacked_text(x)}
        if spec.name == "words":
            return {spec.name: self._bag_of_words(x, spec.shape[0])}
        return {spec.name: self._ids(x, spec.shape[0], convention)}

    def takes_conventions(self, given: tuple[ArraySpec, ...]) -> bool:
        return given[0].name == "ids"

    def features(self, x: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
        """Token ids are names, not amounts, so the baselines see which common words occur."""
        return self._bag_of_words(x, min(_BASELINE_WORDS, len(self.vocabulary)))

    def feature_spread(self, rows: NDArray[Any]) -> Any:
        return 1

    def text_of(self, example: NDArray[Any]) -> str | None:
        text = str(unpacked_text(example))
        return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"

    def _ids(self, x: NDArray[Any], length: int, convention: Convention | None) -> NDArray[Any]:
        """`TextVectorization` pads and cuts at the end, and `pad_sequences` at the start."""
        ids = np.zeros((len(x), length), np.int32)
        for row, tokens in zip(ids, self._tokens(x), strict=True):
            if convention == "pre-padded":
                row[max(0, length - len(tokens)) :] = tokens[-length:]
            else:
                row[: len(tokens)] = tokens[:length]
        return ids

    def _bag_of_words(self, x: NDArray[Any], width: int) -> NDArray[Any]:
        present = np.zeros((len(x), width), np.float32)
        for row, tokens in zip(present, self._tokens(x), strict=True):
            row[[token for token in tokens if token < width]] = 1
        return present

    def _tokens(self, x: NDArray[Any]) -> Iterator[list[int]]:
        return ([self.vocabulary.get(word, 1) for word in words(text)] for text in _each(x))


def _each(x: NDArray[Any]) -> Iterator[bytes]:
    """Stored texts are bytes, and those that a student passes to `lab.prepare` are strings."""
    return (text if isinstance(text, bytes) else str(text).encode() for text in x.reshape(-1))
