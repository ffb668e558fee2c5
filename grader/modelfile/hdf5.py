"""Reading an HDF5 file without letting it reach anything outside itself."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5l, h5s, h5t, h5z
from numpy.typing import NDArray

from grader.limits import Limits
from grader.model import Shape
from grader.modelfile import causes
from grader.modelfile.window import Window

SIGNATURE = b"\x89HDF\r\n\x1a\n"

_LONGEST_PATH = 1024
_ENTRIES_A_LAYER = 25
# Any other filter would have the library search the disk for a plug-in.
_FILTERS = {h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_LZF}


@contextmanager
def _as_damage() -> Iterator[None]:
    """h5py reports a broken file with any of these."""
    try:
        yield
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError) as error:
        raise causes.damaged() from error


class Hdf5:
    """The paths, text attributes and numeric arrays of one file."""

    def __init__(self, window: Window, limits: Limits) -> None:
        self._limits = limits
        self._datasets: dict[str, Any] = {}
        with _as_damage():
            self._file = h5py.File(window, "r")
        try:
            self.paths = self._walk()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._datasets.clear()
        with _as_damage():
            self._file.close()

    def _walk(self) -> set[str]:
        """Every path in the file. All links are checked before any of them is followed."""
        paths = set()

        def visit(path: bytes, link: Any) -> Exception | None:
            paths.add(path.decode(errors="surrogateescape"))
            if link.type != h5l.TYPE_HARD:
                return causes.unsafe("HDF5 link")
            if len(paths) > self._limits.layers * _ENTRIES_A_LAYER:
                return causes.too_large("layers", self._limits.layers)
            return causes.damaged() if len(path) > _LONGEST_PATH else None

        with _as_damage():
            if self._file.id.get_create_plist().get_sizes() != (8, 8):  # As `Window` assumes.
                raise causes.damaged()
            refusal = self._file.id.links.visit(visit, info=True, order=h5py.h5.ITER_NATIVE)
        if refusal:
            raise refusal
        return paths

    def texts(self, group: str, name: str) -> list[str] | None:
        """A text attribute, or a list of them, which Keras splits up when it is long."""
        whole = self._attribute(group, name)
        if whole is not None:
            return whole
        pieces: list[list[str]] = []
        while (piece := self._attribute(group, f"{name}{len(pieces)}")) is not None:
            pieces.append(piece)
        return [text for piece in pieces for text in piece] if pieces else None

    def _attribute(self, group: str, name: str) -> list[str] | None:
        if group and group not in self.paths:
            return None
        with _as_damage():
            where = group.encode(errors="surrogateescape") or b"."
            if not h5a.exists(self._file.id, name.encode(), obj_name=where):
                return None
            attribute = h5a.open(self._file.id, name.encode(), obj_name=where)
            if attribute.shape is None or 0 in attribute.shape:
                return []
            if attribute.get_type().get_class() != h5t.STRING:
                raise causes.damaged()
            texts = np.empty(attribute.shape, attribute.dtype)
            attribute.read(texts)
            return [text.decode() for text in texts.ravel().tolist()]

    def shape(self, path: str) -> Shape:
        with _as_damage():
            return tuple(self._dataset(path).shape)

    def read(self, path: str) -> NDArray[Any]:
        """The array at `path`, with floats of any width as float32."""
        with _as_damage():
            dataset = self._dataset(path)
            array = np.empty(dataset.shape, dataset.dtype)
            dataset.read(h5s.ALL, h5s.ALL, array, dataset.get_type())
        if array.dtype.kind == "V":  # bfloat16, which is the upper half of a float32
            return (array.view("<u2").astype(np.uint32) << 16).view(np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            return array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)

    def _dataset(self, path: str) -> Any:
        if path not in self._datasets:
            if path not in self.paths:
                raise causes.damaged()
            dataset = h5d.open(self._file.id, path.encode(errors="surrogateescape"))
            self._check_storage(dataset)
            self._datasets[path] = dataset
        return self._datasets[path]

    def _check_storage(self, dataset: Any) -> None:
        storage, dtype = dataset.get_create_plist(), dataset.dtype
        if storage.get_layout() == h5d.VIRTUAL:
            raise causes.unsafe("HDF5 virtual dataset")
        if storage.get_external_count():
            raise causes.unsafe("HDF5 external storage")
        filters = {storage.get_filter(index)[0] for index in range(storage.get_nfilters())}
        if not filters <= _FILTERS:
            raise causes.unsafe("HDF5 filter")
        values = math.prod(dataset.shape)
        chunk = math.prod(storage.get_chunk()) if storage.get_layout() == h5d.CHUNKED else 0
        if max(values, chunk) > self._limits.parameters:
            raise causes.too_large("parameters", self._limits.parameters)
        numeric = dtype.kind in "fiu" or dtype == np.dtype("V2")
        if not numeric or dataset.get_type().get_size() != dtype.itemsize:
            raise causes.damaged()
        # The library would fill in whatever was declared but never written.
        if dataset.get_storage_size() < (1 if filters else values * dtype.itemsize):
            raise causes.damaged()
