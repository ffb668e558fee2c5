"""Naming the files that students hand in by mistake."""

import re
from collections.abc import Iterable

from grader.errors import Refusal
from grader.modelfile import causes

HEAD = 4096
"""How many leading bytes are needed to name a file."""

_FORMATS = {
    "PyTorch": rb"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19",
    "pickle": rb"\x80[\x02-\x05]|x[\x01\x5e\x9c\xda]|c[\w.]+\n\w+\n|\([dl]p0\n",
    "TFLite": rb"....TFL3",
    "SavedModel": rb"\x08\x01\x12",
    "ONNX": rb"\x08[\x03-\x0f][\x12\x3a]",
    "safetensors": rb'...\0\0\0\0\0\{"',
    "NumPy": rb"\x93NUMPY",
}


def name_file(head: bytes) -> Refusal:
    """Why a file that starts like this, and is neither a zip nor HDF5, is not a model."""
    if not head:
        return causes.empty()
    if not head.strip(b"\0") or head[1:4] == b"HDF" or b"HDF\r\n" in head[:12] or head[:2] == b"PK":
        return causes.damaged()
    for name, signature in _FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            return causes.other_format(name)
    if head.startswith((b"\x1f\x8b", b"Rar!", b"7z\xbc\xaf")) or head[257:262] == b"ustar":
        return causes.archive()
    return _name_text(head.decode("utf-8-sig", "replace").strip())


def _name_text(text: str) -> Refusal:
    if not text:
        return causes.empty()
    if text.startswith("version https://git-lfs"):
        return causes.lfs_pointer()
    if text.startswith(("{", '"{')):
        if re.search(r'"(cells|nbformat)"\s*:', text):
            return causes.notebook()
        if '"weight_map"' in text:
            return causes.weights_only()
        if '"modelTopology"' in text:
            return causes.other_format("TensorFlow.js")
        if "class_name" in text:
            return causes.architecture_only()
    if re.match(r"<(!|html|head|body|\?xml|meta|script)|https?://|\[InternetShortcut", text, re.I):
        return causes.web_page()
    if re.search(r"^(import \w|from [\w.]+ import |def \w+\(|model ?[.=])", text, re.MULTILINE):
        return causes.script()
    return causes.not_a_model()


def name_collection(paths: Iterable[str]) -> Refusal:
    """Why a zip or folder that holds these files, and no `config.json`, is not a model."""
    names = {path.rpartition("/")[2] for path in paths}
    if "data.pkl" in names:
        return causes.other_format("PyTorch")
    if names & {"saved_model.pb", "saved_model.pbtxt"}:
        return causes.other_format("SavedModel")
    if "model.weights.h5" in names:
        return causes.weights_only()
    if names and all(name.endswith(".npy") for name in names):
        return causes.other_format("NumPy")
    return causes.archive() if names else causes.empty()
