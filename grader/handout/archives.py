"""Zip and `.npz` files whose bytes depend on nothing but their contents."""

import io
from collections.abc import Mapping
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

PACKED = (".npz", ".png", ".zip")
_UNIX = 3


def zipped(members: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in sorted(members):
            entry = ZipInfo(name)  # Dated 1980, whatever the clock says.
            entry.create_system, entry.external_attr = _UNIX, 0o100644 << 16
            method = ZIP_STORED if name.endswith(PACKED) else ZIP_DEFLATED
            archive.writestr(entry, members[name], method, compresslevel=1)
    return buffer.getvalue()


def npz(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """As `np.savez_compressed` writes it, at a faster level of compression."""

    def npy(array: NDArray[Any]) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    return zipped({f"{name}.npy": npy(array) for name, array in arrays.items()})
