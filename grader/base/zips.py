"""Archives that need no bounds: the instructor's data, and the zips that the grader writes."""

import io
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from grader.base.archives import READ_ERRORS, zip_names
from grader.base.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Members = dict[PurePosixPath, Callable[[], bytes]]


@contextmanager
def open_members(path: Path) -> Iterator[Members]:
    """List a trusted folder, zip or tar in the order that is cheapest to read, without litter."""
    try:
        if path.is_dir():
            files = filter(Path.is_file, sorted(path.rglob("*")))
            yield _visible({file.relative_to(path).as_posix(): file.read_bytes for file in files})
        elif zipfile.is_zipfile(path) or path.suffix.lower() in (".zip", ".npz"):
            with zipfile.ZipFile(path) as archive:
                names = (name.replace("\\", "/") for name in zip_names(archive))
                entries = zip(names, archive.infolist(), strict=True)
                yield _visible({n: partial(archive.read, e) for n, e in entries if not e.is_dir()})
        else:
            with tarfile.open(path) as tar:
                yield _visible({m.name: partial(_untar, tar, m) for m in tar if m.isfile()})
    except READ_ERRORS as error:
        raise UsageError(f"{path} cannot be read: {error}") from None


def _untar(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    content = tar.extractfile(member)
    return content.read() if content else b""


def _visible(files: dict[str, Callable[[], bytes]]) -> Members:
    paths = {PurePosixPath(name): read for name, read in files.items()}
    return {
        path: read
        for path, read in paths.items()
        if not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    }


def read_zip(content: bytes) -> dict[str, bytes]:
    """Read every file of a small zip that the grader wrote. A damaged one has none."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {e.filename: archive.read(e) for e in archive.infolist() if not e.is_dir()}
    except READ_ERRORS:
        return {}


def zipped(members: Mapping[str, bytes], executable: Collection[str] = ()) -> bytes:
    """Make a zip whose bytes depend on nothing but its contents."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(members):
            entry = zipfile.ZipInfo(name)  # It is dated 1980, whatever the clock says.
            entry.create_system = 3  # This stands for Unix. Without it the modes are ignored.
            entry.external_attr = (stat.S_IFREG | (0o755 if name in executable else 0o644)) << 16
            packed = name.endswith((".npz", ".png", ".whl", ".zip"))
            method = zipfile.ZIP_STORED if packed else zipfile.ZIP_DEFLATED
            archive.writestr(entry, members[name], method, compresslevel=1)
    return buffer.getvalue()


def zip_files(target: Path, members: Mapping[Path, Path]) -> None:
    """Write files of any size into a zip, each under the name that is its key."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, file in members.items():
            archive.write(file, name)


def unzip(path: Path, folder: Path) -> None:
    """Unpack a whole backup, or another zip that the grader wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{path} is not a whole backup: {error}.") from None


def npy(array: "NDArray[Any]") -> bytes:
    import numpy as np

    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def npz(arrays: "Mapping[str, NDArray[Any]]") -> bytes:
    """Write what `np.savez_compressed` does, but quickly and always with the same bytes."""
    return zipped({f"{name}.npy": npy(array) for name, array in arrays.items()})
