import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from grader.integrity.held_out import trained_on_held_out


def judge(diet, *, neighbours=3, overlap=1.0, sizes=(2000, 1500, 2000), seed=0):
    """The evidence against a model fitted on the splits in `diet`, and what it was asked."""
    rng, splits, asked = np.random.default_rng(seed), {}, []
    for name, size in zip(("train", "validation", "held_out"), sizes, strict=True):
        y = rng.integers(2, size=size)
        splits[name] = y[:, None] + overlap * rng.normal(size=(size, 2)), y
    x, y = (np.concatenate([splits[name][part] for name in diet]) for part in (0, 1))
    model = KNeighborsClassifier(neighbours).fit(x, y)

    def answers(split, count):
        asked.append((split, count))
        return model.predict_proba(splits[split][0][:count]), splits[split][1][:count]

    return trained_on_held_out(answers), asked


@pytest.mark.parametrize("diet", [("train", "held_out"), ("held_out",)])
def test_training_on_the_test_set_is_flagged(diet):
    evidence, _ = judge(diet, neighbours=2)
    assert "1,500 validation examples" in evidence


def test_learning_everything_by_heart_is_flagged():
    evidence, _ = judge(("train", "validation", "held_out"), neighbours=1)
    assert "100.00%" in evidence


@pytest.mark.parametrize("diet", [("train",), ("train", "validation")])
def test_honest_models_are_not_flagged_and_few_are_asked_more(diet):
    verdicts = [judge(diet, seed=seed) for seed in range(30)]
    assert not any(evidence for evidence, _ in verdicts)
    free = [("held_out", None), ("validation", 128)]
    assert sum(asked == free for _, asked in verdicts) >= 24


def test_a_perfect_score_on_a_small_table_is_no_evidence():
    assert judge(("train",), overlap=0.01, sizes=(90, 30, 30))[0] is None
