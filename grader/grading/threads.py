"""One thread for each worker, to talk to it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


def in_threads(
    work: Callable[[In], Out], items: Iterable[In], jobs: int, *, ordered: bool = True
) -> Iterator[Out]:
    """On an error or Ctrl-C, work that has not begun is dropped and nothing is waited for."""
    threads = ThreadPoolExecutor(jobs)
    try:
        futures = [threads.submit(work, item) for item in items]
        for future in futures if ordered else as_completed(futures):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
