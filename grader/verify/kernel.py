"""One Jupyter kernel for many notebooks, so that TensorFlow is imported once."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from grader.base.cells import Cell
from grader.base.errors import GraderError
from grader.handout.cells import notebook

_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class CellFailed(GraderError):
    """A cell raised an exception, or took the kernel down."""


@dataclass(frozen=True)
class Kernel:
    _client: NotebookClient

    def start_afresh(self, folder: Path) -> None:
        """Forget every variable, and work in `folder`."""
        self.execute(f"import os\nos.chdir({str(folder)!r})\n%reset -f")

    def run(self, cells: Iterable[Cell]) -> NotebookNode:
        """The notebook of `cells`, with their outputs."""
        document = self._client.nb = notebook(cells)
        for index, cell in enumerate(document.cells):
            try:
                self._client.execute_cell(cell, index)
            except (CellExecutionError, DeadKernelError) as error:
                cause = str(error)
                if isinstance(error, CellExecutionError):
                    cause = _COLOURS.sub("", f"{error.ename}: {error.evalue}")
                raise CellFailed(f"{cause}\nin this cell:\n{cell.source}") from None
        return document

    def execute(self, source: str) -> str:
        """Run one cell, and return what it printed."""
        outputs = self.run([Cell("code", source)]).cells[0].outputs
        return "".join(output.text for output in outputs if output.get("name") == "stdout")

    def cpu_seconds(self) -> float:
        return float(self.execute("print(__import__('time').process_time())").split()[-1])


@contextmanager
def start_kernel() -> Iterator[Kernel]:
    client = NotebookClient(notebook([]), kernel_name="python3", record_timing=False)
    # With no folders to search, `python3` is this interpreter and not some other installed kernel.
    client.create_kernel_manager().kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
    with client.setup_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield Kernel(client)
