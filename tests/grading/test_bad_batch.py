"""Every kind of bad file in one class, and a worker killed while it runs."""

import sys

import pytest

from tests.modelfile.bad_files import build_bad_files

# While `armed` exists, the fifth model to get this far loses its worker between two questions.
KILLER = """
import itertools, os, psutil
calls = itertools.count(1)

def survives(candidate):
    if next(calls) == 5 and os.path.exists("armed"):
        workers = [child for server in psutil.Process().children() for child in server.children()]
        for worker in workers:
            worker.kill()
    return candidate.predict(candidate.dataset.train.x[:1]).size == 3
"""


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers under their fork server")
def test_bad_files_and_a_killed_worker_cost_nobody_else(toy):
    toy.edit("", '[[checks]]\nfunction = "survives"\npoints = 0\n')
    (toy.root / "assignments/blobs/checks.py").write_text(KILLER)
    toy.check(folder := toy.crowd(12), trial=True, out=toy.root / "clean")
    clean = toy.grades("clean/blobs")
    bad = build_bad_files(folder, toy.models / "good.keras")
    assert len(bad) >= 30

    (toy.root / "armed").touch()
    assert toy.run("check", folder, "-a", "blobs", "--jobs", 1).returncode == 1
    grades = toy.grades()
    assert grades.keys() == clean.keys() | bad.keys()
    for student in grades:
        assert (toy.root / f"reports/blobs/students/{student}.html").stat().st_size
    verdicts = {name: (grades[name]["status"], grades[name]["score"]) for name in bad}
    assert verdicts == {
        name: (status, "0.0" if status == "invalid" else "") for name, (_, status, _) in bad.items()
    }
    (victim,) = (student for student in clean if grades[student] != clean[student])
    assert (grades[victim]["status"], grades[victim]["score"]) == ("error", "")

    (toy.root / "armed").unlink()
    assert toy.run("check", folder, "-a", "blobs").returncode == 0
    assert {student: toy.grades()[student] for student in clean} == clean
