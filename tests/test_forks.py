"""Each case runs in a new interpreter, as only a process with a single thread is ever copied."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, threading
from functools import partial
from pathlib import Path
from grader.base.forks import run_in_forks

case, parent = sys.argv[1], os.getpid()

def task(number):
    if case == "killed" and os.getpid() != parent:
        os.kill(os.getpid(), 9)
    if case == "fails" and number == 1:
        raise OSError("The disk is full.")
    Path(str(number)).write_text(str(os.getpid()))

if case == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
run_in_forks([partial(task, number) for number in range(5)])
"""


def run(case, folder):
    command = [sys.executable, "-c", SCRIPT, case]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("case", ["plain", "killed", "threads"])
def test_every_task_is_done(case, tmp_path):
    assert run(case, tmp_path).returncode == 0
    processes = {(tmp_path / str(number)).read_text() for number in range(5)}
    shared = case == "plain" and sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1
    assert (len(processes) > 1) == shared


def test_an_error_in_a_copy_is_raised_once(tmp_path):
    done = run("fails", tmp_path)
    assert done.returncode == 1 and done.stderr.count("OSError: The disk is full.") == 1
