"""Fuzz the model reader: any input must give a description or a clean refusal.

    pip install atheris
    python -m fuzz.fuzz_reader -max_total_time=900 -timeout=20 -max_len=64

An input is a recipe for damaging one of the test fixtures. Pass a saved `crash-*` file in place of
the options to run it again. The file that it describes is left at the path printed at the start.
"""

import resource
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["grader"]):
    import grader.modelfile.read  # noqa: F401  (the package imports it only on first use)
    from tests.modelfile import mutation


def main() -> None:
    seeds = mutation.seeds()
    path = Path(tempfile.mkdtemp(prefix="fuzz-")) / "model"
    print(f"Each input is written to {path}", file=sys.stderr)

    def test_one(data: bytes) -> None:
        path.write_bytes(mutation.mutate(seeds, data))
        mutation.outcome(path)

    # A worker's memory is capped too. HDF5 trusts a string's declared length until it hits the cap.
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    atheris.Setup(sys.argv, test_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
