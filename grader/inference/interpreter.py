"""Starting a fresh interpreter that knows nothing of the course."""

import os
import subprocess
import sys
from pathlib import Path

# This very copy of `grader` is imported, but nothing that lies beside it: in a checkout that is
# the course, with whatever students handed in.
_BOOTSTRAP = """
import sys
home, entry, engine = sys.argv[1:4]
sys.path.insert(0, home)
import grader
del sys.path[0]
if not any(word in home for word in ("site-packages", "dist-packages")):
    sys.path[:] = [folder for folder in sys.path if folder != home]
from grader.inference import server
getattr(server, entry)(engine)
"""

_INHERITED = (  # What it takes to find libraries and to spell file names.
    *("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUSERBASE"),
    *("PYTHONNOUSERSITE", "HOME", "SYSTEMROOT", "USERPROFILE", "APPDATA", "TEMP"),
    *("LANG", "LC_ALL", "LC_CTYPE", "PYTHONUTF8"),
)

_SETTINGS = {
    # One thread each: the same sums in the same order, on any machine and with any `--jobs`.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "-1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "KERAS_BACKEND": "tensorflow",
    "KERAS_HOME": os.devnull,  # The instructor's own keras.json must not change a grade.
    # Page faults are most of what a small model costs: grow the heap in huge pages, and keep it.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x800000:"
    "glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.trim_threshold=0x4000000",
    "HDF5_PLUGIN_PRELOAD": "::",  # No filter plug-ins, whatever a file asks for.
}


def start(entry: str, engine: str, stdin: int, stdout: int) -> "subprocess.Popen[bytes]":
    """Run a function of `server`. It has its own session, so Ctrl-C reaches only the grader."""
    home = Path(__file__).parents[2]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOTSTRAP, str(home), entry, engine, str(os.getpid())],
        bufsize=0,
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        cwd=home.anchor,
        env=_environment(),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    folders = map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    libraries = [str(folder) for folder in folders if folder.is_absolute() and folder != Path.cwd()]
    return inherited | _SETTINGS | {"PYTHONPATH": os.pathsep.join(libraries)}
