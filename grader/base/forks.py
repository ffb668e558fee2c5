"""Sharing work that is all Python between the cores, which threads cannot do."""

import os
import sys
from collections.abc import Callable, Sequence

import psutil

_MOST_PROCESSES = 8


def run_in_forks(tasks: Sequence[Callable[[], object]]) -> None:
    """Run all the tasks, in no fixed order, and in copies of this process where that is safe.

    A task may only write files, and must do no harm if it runs twice: when a copy fails, its
    tasks are run again here, so that the error is raised in the usual way.
    """
    # A copy has none of the other threads, and would wait for ever for any lock that they held.
    can_fork = sys.platform == "linux" and psutil.Process().num_threads() == 1
    cores = len(psutil.Process().cpu_affinity()) if can_fork else 1
    count = max(min(cores, len(tasks), _MOST_PROCESSES), 1)
    own, *others = (tasks[start::count] for start in range(count))
    started = [(_start(share), share) for share in others]
    try:
        for task in own:
            task()
    finally:
        undone = [task for process, share in started if not _succeeds(process) for task in share]
    for task in undone:
        task()


def _start(tasks: Sequence[Callable[[], object]]) -> int | None:
    parent = os.getpid()
    try:
        if child := os.fork():
            return child
    except OSError:
        return None
    try:
        for task in tasks:
            if os.getppid() != parent:  # The parent was killed, and its locks have gone with it.
                os._exit(1)
            task()
        os._exit(0)
    finally:
        os._exit(1)


def _succeeds(process: int | None) -> bool:
    try:
        return process is not None and os.waitpid(process, 0)[1] == 0
    except ChildProcessError:  # The program that called us ignores its children's exit codes.
        return False
