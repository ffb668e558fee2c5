"""The metrics of labels, masks and pictures, against scikit-learn, Keras and TensorFlow."""

import numpy as np
import pytest
from sklearn import metrics

from grader.tasks.classification import Classification
from grader.tasks.multilabel import Multilabel
from grader.tasks.reconstruction import Reconstruction
from grader.tasks.regression import Regression
from grader.tasks.segmentation import Segmentation


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def judged(task, outputs, truth):
    flat = outputs.reshape(len(outputs), -1).astype(np.float32)
    given = task.interpret(flat, task.output_form(flat, truth))
    return task.predictions(task.statistics(given, truth), truth)


@pytest.mark.parametrize("classes", [2, 4])
def test_auc_matches_scikit_learn_even_with_ties(rng, classes):
    counts, truth = rng.integers(1, 5, (200, classes)), rng.integers(0, classes, 200)
    counts[np.arange(200), truth] += 1
    given = counts / counts.sum(1, keepdims=True)
    theirs = metrics.roc_auc_score(truth, given[:, 1] if classes == 2 else given, multi_class="ovr")
    assert Classification().predictions(given, truth).measure("auc") == pytest.approx(theirs)


def test_rmse_matches_scikit_learn(rng):
    given, truth = rng.normal(size=(2, 50, 3))
    theirs = metrics.root_mean_squared_error(truth.ravel(), given.ravel())
    assert Regression().predictions(given, truth).measure("rmse") == pytest.approx(theirs)


@pytest.mark.parametrize("form", ["probabilities", "logits"])
def test_multilabel_metrics_match_scikit_learn_and_keras(rng, form):
    import keras

    task, truth = Multilabel(tuple("abcd"), "cross_entropy"), rng.integers(0, 2, (80, 4))
    logits = 2 * truth - 1 + rng.normal(0, 2, truth.shape)
    outputs = logits if form == "logits" else 1 / (1 + np.exp(-logits))
    assert task.output_form(outputs, truth) == form
    ours = task.predictions(task.interpret(outputs, form), truth)
    for average in ("micro", "macro"):
        theirs = metrics.f1_score(truth, logits > 0, average=average)
        assert ours.measure(f"{average}_f1") == pytest.approx(theirs)
    assert ours.measure("auc") == pytest.approx(metrics.roc_auc_score(truth, logits))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)(truth, logits)
    assert ours.measure("loss") == pytest.approx(float(loss), rel=1e-5)


def test_no_constant_set_of_labels_beats_the_guessing_score(rng):
    truth = (rng.random((300, 4)) < [0.7, 0.4, 0.2, 0.05]) * 1
    guesses = ((n >> np.arange(4)) % 2 for n in range(1, 16))
    best = max(metrics.f1_score(truth, np.tile(g, (300, 1)), average="micro") for g in guesses)
    assert Multilabel().guessing_scores(truth)[0] == pytest.approx(best)


@pytest.mark.parametrize(("classes", "units"), [(2, 1), (2, 2), (4, 4)])
@pytest.mark.parametrize("as_logits", [False, True])
def test_mask_metrics_match_scikit_learn_and_keras(rng, classes, units, as_logits):
    import keras

    truth = rng.integers(0, classes, (5, 9, 7)).astype(np.uint8)
    logits = 2 * np.eye(classes)[truth] + rng.normal(0, 1.5, (*truth.shape, classes))
    chances = np.exp(logits) / np.exp(logits).sum(3, keepdims=True)
    outputs = logits if as_logits else chances
    if units == 1:
        outputs = logits[..., 1] - logits[..., 0] if as_logits else chances[..., 1]
    ours = judged(Segmentation(tuple("abcd"[:classes]), "cross_entropy"), outputs, truth)
    said, scored = logits.argmax(3), [1] if classes == 2 else list(range(classes))
    iou = keras.metrics.IoU(classes, scored)(truth, said)
    dice = metrics.f1_score(truth.ravel(), said.ravel(), labels=scored, average="macro")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(truth, logits)
    assert ours.measure("iou") == pytest.approx(float(iou), rel=1e-6)
    foreground = keras.metrics.IoU(classes, list(range(1, classes)))(truth, said)
    assert ours.measure("foreground_iou") == pytest.approx(float(foreground), rel=1e-6)
    assert ours.measure("dice") == pytest.approx(dice)
    assert ours.measure("accuracy") == pytest.approx(np.mean(said == truth))
    assert ours.measure("loss") == pytest.approx(float(loss), rel=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_iou_per_picture_matches_scikit_learn_even_on_empty_masks(rng, classes):
    truth, said = rng.integers(0, classes, (2, 8, 5, 5))
    truth[:2], said[1:3] = 0, 0
    ours = judged(Segmentation(tuple("abcd"[:classes])), np.eye(classes)[said], truth)
    average = "binary" if classes == 2 else "macro"
    each = [
        metrics.jaccard_score(true.ravel(), answer.ravel(), average=average, zero_division=1)
        for true, answer in zip(truth, said, strict=True)
    ]
    assert ours.measure("picture_iou") == pytest.approx(np.mean(each))
    assert ours.rounding("picture_iou") == 0


@pytest.mark.parametrize("shape", [(28, 28, 1), (16, 23, 3), (8, 8, 1)])
@pytest.mark.parametrize("form", ["unit", "signed", "raw", "logits"])
def test_picture_metrics_match_tensorflow_on_any_output_scale(rng, shape, form):
    import tensorflow as tf

    truth = rng.integers(0, 256, (6, *shape), np.uint8)
    wanted = np.float32(truth / 255)
    given = np.float32(wanted + rng.normal(0, 0.1, truth.shape)).clip(0.01, 0.99)
    outputs = {
        "unit": given,
        "signed": 2 * given - 1,
        "raw": 255 * given,
        "logits": np.log(given / (1 - given)),
    }[form]
    ours = judged(Reconstruction(loss="mse"), outputs, truth)
    ssim = tf.image.ssim(given, wanted, 1, filter_size=min(11, shape[0]))
    assert ours.measure("ssim") == pytest.approx(np.mean(ssim), rel=1e-4)
    assert ours.measure("psnr") == pytest.approx(np.mean(tf.image.psnr(given, wanted, 1)), rel=1e-4)
    assert ours.measure("rmse") ** 2 == pytest.approx(np.square(given - wanted).mean(), rel=1e-4)
