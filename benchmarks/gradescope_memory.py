"""Run an installed Gradescope bundle on some model files, under a cap on all its processes.

    python benchmarks/gradescope_memory.py AUTOGRADER MODEL...

AUTOGRADER is a scratch folder whose `source/` holds the unzipped bundle, after its `setup.sh`.
The cap counts private and shared memory. It leaves out pages mapped from files, such as those of
libraries, which a container drops and reads again when it is full. Linux only.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

CAP_MB = 768


def megabytes(processes: list[psutil.Process]) -> tuple[float, float]:
    """Without and with the pages mapped from files."""
    own = mapped = 0
    for process in processes:
        with suppress(OSError):
            text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            own += sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", text)))
            mapped += sum(map(int, re.findall(r"Pss_File: +(\d+)", text)))
    return own / 1024, (own + mapped) / 1024


def run(root: Path, model: Path) -> str:
    shutil.rmtree(root / "submission", ignore_errors=True)
    (root / "submission").mkdir()
    shutil.copy(model, root / "submission")
    script, samples = subprocess.Popen(["bash", root / "source/run_autograder"]), []
    while script.poll() is None:
        processes = psutil.Process().children(recursive=True)
        samples.append(megabytes(processes))
        for process in processes if samples[-1][0] > CAP_MB else ():
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
    own, total = map(max, zip(*samples, strict=True))
    status = json.loads((root / "results/results.json").read_text())["extra_data"]["status"]
    return f"{model}: {status}, {own:.0f} MB, or {total:.0f} MB with mapped files"


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(run(Path(sys.argv[1]), Path(name)))
