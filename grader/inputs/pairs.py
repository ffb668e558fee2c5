"""Sources whose targets are pictures: masks, clean pictures, or the inputs themselves."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.model import Shape
from grader.base.zips import Members
from grader.inputs.base import Source
from grader.inputs.pictures import DEFAULT_SHAPE, is_picture, is_test_photo, read_picture
from grader.tasks.base import Task
from grader.tasks.segmentation import Segmentation, colour_numbers

if TYPE_CHECKING:
    from grader.spec.data import Data

MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "annotation", "annotations", "trimap", "trimaps"}
    | {"segmentation", "segmentations", "segmentationclass", "gt", "groundtruth"}
)
CLEAN_WORDS = frozenset({"clean", "cleaned", "target", "targets", "sharp", "hr"})
_INPUT_WORDS = frozenset(
    {"image", "images", "img", "imgs", "jpegimages", "input", "inputs", "picture", "pictures"}
    | {"photo", "photos", "noisy", "dirty", "blurred", "lr"}
)
_LARGEST_KEPT = 128
"""A draft keeps pictures of one size as they are, if no side is longer than this."""


def target_files(members: Members, words: frozenset[str]) -> list[PurePosixPath]:
    """List the pictures whose folder or name marks them as targets, as `masks/1.png` does."""
    photos = [member for member in members if is_picture(member)]
    marks = [{(n, w) for n, part in enumerate(p.parts) for w in _words(part)} for p in photos]
    shared = set.intersection(*marks) if marks else set()  # Such as an enclosing folder's name.
    return [p for p, own in zip(photos, marks, strict=True) if words & {w for _, w in own - shared}]


def paired(members: Members, words: frozenset[str]) -> dict[PurePosixPath, list[PurePosixPath]]:
    """Give each input the targets whose paths equal its own, but for the words that mark them."""
    marking = words | _INPUT_WORDS

    def key(photo: PurePosixPath) -> tuple[str, ...]:
        parts = (*photo.parent.parts, photo.stem)
        return tuple(word for part in parts for word in _words(part) if word not in marking)

    targets = set(target_files(members, words))
    by_key: dict[tuple[str, ...], list[PurePosixPath]] = {}
    for target in sorted(targets):
        by_key.setdefault(key(target), []).append(target)
    return {p: by_key.get(key(p), []) for p in members if is_picture(p) and p not in targets}


def read_picture_pairs(path: Path, members: Members, data: Data, task: Task) -> Source:
    """Without a folder of targets, a reconstruction's targets are the pictures themselves."""
    masks = isinstance(task, Segmentation)
    words = MASK_WORDS if masks else CLEAN_WORDS | {"gt", "groundtruth"}
    pairs = paired(members, words)
    if not any(pairs.values()):
        if masks or target_files(members, words):
            folders = "`images` and `masks`" if masks else "`noisy` and `clean`"
            raise UsageError(
                f"{path} needs two folders such as {folders}, whose files have the same names."
            )
        pairs = {photo: [photo] for photo in pairs}
    if twice := next((found for found in pairs.values() if len(found) > 1), None):
        raise UsageError(f"{path}: {twice[0]} and {twice[1]} are both for the same picture.")
    usable = {photo: found[0] for photo, found in pairs.items() if found}
    shape = data.shape or _own_shape([members[photo] for photo in list(usable)[:20]])
    read_target = _mask_reader([members[t] for t in usable.values()]) if masks else read_picture
    x, y, kept = [], [], []
    for photo, target in usable.items():
        picture = read_picture(members[photo](), shape)
        answer = picture if target == photo else read_target(members[target](), shape)
        if picture is not None and answer is not None:
            x.append(picture)
            y.append(answer)
            kept.append(photo)
    notes = tuple(
        f"Skipped {len(skipped):,} {what}, such as {min(skipped)}."
        for skipped, what in (
            (set(pairs) - set(usable), "picture(s) with no target"),
            (set(usable) - set(kept), "unreadable pair(s)"),
        )
        if skipped
    )
    if not kept:
        raise UsageError(" ".join([f"{path} holds no pictures that can be read.", *notes]))
    test = np.array([is_test_photo(photo) for photo in kept])
    return Source(np.stack(x), task.read_labels(np.stack(y), path), test, notes=notes)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold().replace("ground_truth", "groundtruth"))


def _own_shape(photos: Sequence[Callable[[], bytes]]) -> Shape:
    pictures = (read_picture(read(), None) for read in photos)
    shapes = {(*picture.shape, 1)[:3] for picture in pictures if picture is not None}
    if len(shapes) == 1 and max(shape := min(shapes)) <= _LARGEST_KEPT:
        return shape
    return (*DEFAULT_SHAPE[:2], max((shape[2] for shape in shapes), default=3))


def _mask_reader(
    files: Sequence[Callable[[], bytes]],
) -> Callable[[bytes, Shape | None], NDArray[Any] | None]:
    """Palette indices are the classes if all the masks share a palette. Else their colours are."""
    from PIL import Image, ImageOps

    def palette(content: bytes) -> bytes | None:
        try:
            image = Image.open(io.BytesIO(content))
            return bytes(image.palette.palette) if image.palette else b""
        except Exception:  # It is reported as unreadable below.
            return None

    one_palette = len({palette(read()) for read in files} - {None}) == 1

    def read_mask(content: bytes, shape: Shape | None) -> NDArray[Any] | None:
        assert shape
        try:
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
            image = image.resize((shape[1], shape[0]), Image.Resampling.NEAREST)
            if (
                image.mode in ("L", "F")
                or image.mode[0] == "I"
                or (image.mode == "P" and one_palette)
            ):
                return np.asarray(image)
            black = Image.new("RGBA", image.size, "black")
            return colour_numbers(np.asarray(Image.alpha_composite(black, image.convert("RGBA"))))
        except Exception:  # Pillow's decoders raise many kinds.
            return None

    return read_mask
