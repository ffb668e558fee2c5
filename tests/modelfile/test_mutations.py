import random
from collections import Counter

from tests.modelfile import mutation


def test_a_mutated_file_is_read_or_cleanly_refused(tmp_path):
    rng, seeds, outcomes = random.Random(0), mutation.seeds(), Counter()
    for _ in range(800):
        (tmp_path / "model").write_bytes(mutation.mutate(seeds, rng.randbytes(64)))
        outcomes[mutation.outcome(tmp_path / "model")] += 1
    # The mutations must get past the container, or this would test only the checksum.
    reached = {"read", "damaged-file", "unknown-setting", "wrong-weights", "unreadable-model"}
    assert reached <= outcomes.keys()
