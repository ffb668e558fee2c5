"""Pictures: their preprocessing, and reading photos singly or from a folder for each class."""

from __future__ import annotations

import io
import re
import unicodedata
import warnings
from base64 import b64encode
from pathlib import Path, PurePath, PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.model import Shape
from grader.base.zips import Members
from grader.inputs.base import InputKind, Source, fit_scaler
from grader.tasks.base import Task

if TYPE_CHECKING:
    from grader.spec.data import Convention, Data, Preprocessing

DEFAULT_SHAPE = (64, 64, 3)

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_IMAGENET = {
    "caffe": (slice(None, None, -1), (103.939, 116.779, 123.68), (1, 1, 1)),
    "torch": (slice(None), (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
"""The channel order, offsets and spreads of two of `preprocess_input`'s modes. The third mode is
the scale `signed`, and the other applications take `raw` pixels."""
_NORMALIZED_AXIS = {"normalize": -1, "normalize-axis-1": 1, "normalize-flat": None}
"""The axis that `keras.utils.normalize` works along. None stands for flattened pictures."""
_SMALLEST_SIDE = 8
_LARGEST_SHOWN = 128
_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|p[pg]m|avif|hei[cf])", re.IGNORECASE)
_PART = re.compile(
    r"(seg_)?(train(ing)?|treino|val(id(ation)?)?|(?P<test>test(ing|e)?))[ _-]?(set|data|images)?",
    re.IGNORECASE,
)


class PictureInputs(InputKind):
    """Pictures are stored as pixels from 0 to 255, with or without an axis for the channels."""

    name = "pictures"
    dtype = np.float32
    usual_scale = "signed"
    accepted: ClassVar[tuple[Convention, ...]] = (
        *("raw", "unit", "signed", "standard", "per-picture", "bgr"),
        *("caffe", "torch", "normalize", "normalize-axis-1", "normalize-flat"),
    )
    diagnosed = ("twice",)
    scaler_sample = 1000
    suits_convolutions = True

    def stored(self, x: NDArray[Any], where: object) -> NDArray[Any]:
        if x.ndim < 3 or (pixels := _as_pixels(x)) is None:
            raise UsageError(
                f"{where} must hold pixels from 0 to 255, with a height and a width: the "
                f'assignment scales them. For other numbers, set `inputs = "arrays"` in `[data]`.'
            )
        return np.ascontiguousarray(pixels)

    def problem_with(self, steps: Preprocessing, shape: Shape) -> str | None:
        if steps.crop and (steps.crop[0] > shape[0] or steps.crop[1] > shape[1]):
            return f"`crop` is larger than the pictures, which are {shape[0]}×{shape[1]}"
        return None

    def conventions(self, shape: Shape) -> list[Convention]:
        needs_colour = () if shape[2:] == (3,) else ("bgr", *_IMAGENET)
        return [each for each in super().conventions(shape) if each not in needs_colour]

    def prepare(
        self,
        x: NDArray[Any],
        steps: Preprocessing,
        train: NDArray[Any],
        convention: Convention | None,
    ) -> NDArray[Any]:
        if convention not in (*_IMAGENET, *_NORMALIZED_AXIS):
            return super().prepare(x, steps, train, convention)
        x = self.reshaped(x, steps).astype(np.float32)
        if convention in _IMAGENET:
            order, offset, spread = _IMAGENET[convention]
            return np.ascontiguousarray((x[..., order] - offset) / spread, np.float32)
        axis = _NORMALIZED_AXIS[convention] or tuple(range(1, x.ndim))
        length = np.sqrt(np.square(x).sum(axis, keepdims=True))
        return np.ascontiguousarray(x / np.where(length > 0, length, 1))

    def reshaped(self, x: NDArray[Any], steps: Preprocessing) -> NDArray[Any]:
        if crop := steps.crop:
            top, left = (x.shape[1] - crop[0]) // 2, (x.shape[2] - crop[1]) // 2
            x = x[:, top : top + crop[0], left : left + crop[1]]
        if steps.grey and x.shape[3:] == (3,):
            x = (x @ _LUMA)[..., None]
        return x

    def scaler(self, scale: str, x: NDArray[Any], train: NDArray[Any]) -> tuple[Any, Any]:
        """All pixels share one offset and one spread: the training set's, or their picture's."""
        if scale == "standard" and train.dtype == np.uint8:
            return _mean_and_spread(train.reshape(-1))
        if scale != "per-picture":
            return fit_scaler(train.reshape(-1), scale)
        axes = tuple(range(1, x.ndim))
        return x.mean(axes, keepdims=True), np.maximum(
            x.std(axes, keepdims=True), 1 / np.sqrt(x[0].size)
        )

    def feature_spread(self, rows: NDArray[Any]) -> Any:
        return rows.std() or 1

    def picture_of(self, example: NDArray[Any]) -> str | None:
        from PIL import Image

        if example.shape[2:] not in ((), (1,), (3,), (4,)):
            return None
        image = Image.fromarray(example[..., 0] if example.shape[2:] == (1,) else example)
        image.thumbnail((_LARGEST_SHOWN, _LARGEST_SHOWN))
        image.save(png := io.BytesIO(), "PNG", compress_level=3)
        return "data:image/png;base64," + b64encode(png.getvalue()).decode()


def _mean_and_spread(pixels: NDArray[np.uint8]) -> tuple[np.float64, np.float64]:
    """Sums of whole numbers are exact, and need no copy of the pixels at eight times the size."""
    count, total = len(pixels), int(pixels.sum(dtype=np.uint64))
    squares = int(np.einsum("i,i->", pixels, pixels, dtype=np.uint64))
    spread = (count * squares - total**2) ** 0.5 / count
    return np.float64(total / count), np.float64(spread or 1)


def look_like_pictures(x: NDArray[Any]) -> bool:
    """Guess, for a spec without `data.inputs`. A series is narrow, or holds only 0 and 1."""
    if x.ndim == 3:
        shaped = min(x.shape[1:]) >= _SMALLEST_SIDE and bool(x.max() > 1 or (x % 1).any())
    else:
        shaped = x.shape[3:] in ((1,), (3,)) and min(x.shape[1:3]) > 1
    return shaped and _as_pixels(x) is not None


def _as_pixels(x: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Whole numbers up to 255 are pixels, also after a division by 255."""
    if x.dtype == np.uint8:
        return x
    if x.min() < 0 or x.max() > 255:
        return None
    levels = x * 255.0 if x.max() <= 1 else x
    pixels = np.rint(levels).astype(np.uint8)
    return pixels if np.abs(levels - pixels).max() < 1e-3 else None


def is_picture(path: PurePath) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix))


def read_picture(content: bytes, shape: Shape | None) -> NDArray[np.uint8] | None:
    """Upright, on white where it is transparent, and stretched to `shape`. None if unreadable."""
    from PIL import Image, ImageOps

    if shape and (len(shape) < 2 or shape[2:] not in ((), (1,), (3,))):
        raise UsageError(f"A picture cannot take the shape {list(shape)}.")
    try:
        with warnings.catch_warnings(action="ignore"):  # About odd metadata in usable photos.
            image: Image.Image = Image.open(io.BytesIO(content))
            if shape:
                image.draft(None, (4 * max(shape),) * 2)  # Large JPEGs decode faster shrunk.
            image = ImageOps.exif_transpose(image)
            if image.mode.startswith(("I", "F")):
                image = Image.fromarray(_eight_bits(np.asarray(image)))
            grey = shape[2:] != (3,) if shape else Image.getmodebase(image.mode) == "L"
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            image = image.convert("L" if grey else "RGB")
    except Exception:  # Pillow's decoders raise many kinds.
        return None
    if shape is None:
        return np.asarray(image)
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)).reshape(shape)


def _eight_bits(levels: NDArray[Any]) -> NDArray[np.uint8]:
    """Grey levels of 16 or 32 bits, which Pillow would clip. The files do not state their white.

    It is taken to be 1, 255 or 65,535, whichever first holds them. Any other range is stretched.
    """
    levels = np.nan_to_num(levels.astype(np.float64), posinf=0, neginf=0)
    low, high = levels.min(), levels.max()
    if low < 0 or high > 65_535:
        levels = (levels - low) * 255 / (high - low or 1)
    elif high > 255:
        levels //= 256
    elif high <= 1:
        levels *= 255
    return np.asarray(np.rint(levels), np.uint8)


def read_class_folders(path: Path, members: Members, data: Data, task: Task) -> Source:
    """The class folders may lie inside enclosing ones, and inside `train` and `test`."""
    if not task.has_classes:
        raise UsageError(f"{path} holds folders of pictures, which give classes, not numbers.")
    photos = [member for member in members if is_picture(member)]
    classes = _classes(photos)
    shape = data.shape or DEFAULT_SHAPE
    x = np.empty((len(classes), *shape), np.uint8)
    kept: list[PurePosixPath] = []
    for photo in classes:
        if (picture := read_picture(members[photo](), shape)) is not None:
            x[len(kept)] = picture
            kept.append(photo)
    labels = [classes[photo] for photo in kept]
    unreadable = sorted(set(classes) - set(kept))
    notes = [
        f"Skipped {len(skipped):,} {what}, such as {skipped[0]}."
        for skipped, what in (
            (unreadable, "unreadable photo(s)"),
            ([photo for photo in photos if photo not in classes], "picture(s) in no class folder"),
        )
        if skipped
    ]
    if any(photo.suffix.lower() in (".heic", ".heif") for photo in unreadable):
        notes.append("Export HEIC photos as JPEG.")
    if len(set(labels)) < 2:
        raise UsageError(" ".join([f"{path} needs a folder of pictures for each class.", *notes]))
    test = np.array([is_test_photo(photo) for photo in kept])
    return Source(x[: len(kept)], np.array(labels), test, notes=tuple(notes))


def is_test_photo(photo: PurePosixPath) -> bool:
    return any(part["test"] for part in filter(None, map(_PART.fullmatch, photo.parent.parts)))


def _classes(photos: list[PurePosixPath]) -> dict[PurePosixPath, str]:
    """A photo's class is its folder at the first level where the folders differ."""
    folders = {
        photo: [part for part in photo.parent.parts if not _PART.fullmatch(part)]
        for photo in photos
    }
    level = 0
    while len({parts[level] for parts in folders.values() if len(parts) > level}) == 1:
        level += 1
    return {
        photo: unicodedata.normalize("NFC", parts[level])
        for photo, parts in folders.items()
        if len(parts) > level
    }
