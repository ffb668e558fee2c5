"""The zip that Gradescope builds its image from."""

import io
import json
import stat
import sys
from importlib.metadata import distributions
from importlib.resources import files
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from grader.course import Course
from grader.data import load_dataset, require_released
from grader.files import write_atomically
from grader.gradescope.contents import pack
from grader.gradescope.results import unfinished
from grader.gradescope.wheel import own_wheel
from grader.spec import Assignment

_SCRIPTS = ("setup.sh", "run_autograder")
# Pinned to this machine's versions, so that both give the same grades.
_PINNED = ("h5py", "keras", "numpy", "onnx", "onnxruntime", "tensorflow")


def build_bundle(course: Course, assignment: Assignment, out: Path) -> Path:
    """Write `gradescope.zip` into the folder `out`. It holds the held-out examples."""
    dataset = load_dataset(course, assignment)
    require_released(course, assignment, dataset)
    pins = {
        f"{d.name}=={d.version.partition('+')[0]}\n" for d in distributions() if d.name in _PINNED
    }
    members = dict([own_wheel(), *pack(assignment, dataset)])
    members["constraints.txt"] = "".join(sorted(pins)).encode()
    members["python-version"] = f"{sys.version_info.major}.{sys.version_info.minor}\n".encode()
    members["unfinished.json"] = json.dumps(unfinished(assignment)).encode()
    for script in _SCRIPTS:  # Read as text, which undoes the line ends of a Windows checkout.
        members[script] = (files(__package__) / script).read_text("utf-8").encode()
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            info = ZipInfo(name)
            info.create_system = 3  # Unix, or the modes are ignored.
            info.external_attr = (stat.S_IFREG | (0o755 if name in _SCRIPTS else 0o644)) << 16
            archive.writestr(info, content, ZIP_DEFLATED, compresslevel=1)
    target = out / "gradescope.zip"
    write_atomically(target, buffer.getvalue())
    target.chmod(0o600)
    return target
