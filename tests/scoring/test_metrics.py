import numpy as np
import pytest
from sklearn import linear_model, metrics, neighbors, pipeline, preprocessing

from grader.scoring.baselines import baseline_outputs
from grader.tasks.base import wilson
from grader.tasks.classification import Classification, probabilities
from grader.tasks.regression import Regression
from tests.scoring.exams import BAR, exam_of, line_exam

CLASSIFICATION = Classification(("a", "b", "c"), "cross_entropy")


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def test_classification_metrics_match_scikit_learn_and_keras(rng):
    import keras

    given, truth = rng.dirichlet(np.full(5, 0.1), 60), rng.integers(0, 4, 60)
    answers, said = CLASSIFICATION.predictions(given, truth), given.argmax(1)
    recalls = metrics.recall_score(truth, said, average=None, labels=np.unique(truth))
    assert answers.measure("accuracy") == metrics.accuracy_score(truth, said)
    assert answers.measure("worst_recall") == recalls.min()
    assert answers.measure("macro_f1") == pytest.approx(
        metrics.f1_score(truth, said, average="macro")
    )
    assert given[np.arange(60), truth].min() < 1e-7, "the clip must come into play"
    loss = keras.losses.SparseCategoricalCrossentropy()(truth, given)
    assert answers.measure("loss") == pytest.approx(float(loss), rel=1e-5)


@pytest.mark.parametrize("reading", ["probabilities", "logits"])
def test_binary_cross_entropy_matches_keras(rng, reading):
    import keras

    outputs = rng.normal(0, 2, (50, 1)) if reading == "logits" else rng.random((50, 1))
    truth = rng.integers(0, 2, 50)
    loss = keras.losses.BinaryCrossentropy(reading == "logits")(truth[:, None], outputs)
    ours = CLASSIFICATION.predictions(probabilities(outputs, reading), truth).measure("loss")
    assert ours == pytest.approx(float(loss), rel=1e-4)


def test_regression_metrics_match_scikit_learn_and_keras(rng):
    import keras

    truth = rng.normal(0, 3, (40, 2))
    given = truth + rng.normal(0, 2, (40, 2))
    answers = Regression(loss="huber", huber_delta=1.5).predictions(given, truth)
    assert answers.measure("r2") == pytest.approx(metrics.r2_score(truth, given))
    assert answers.measure("mse") == pytest.approx(metrics.mean_squared_error(truth, given))
    assert answers.measure("mae") == pytest.approx(metrics.mean_absolute_error(truth, given))
    assert answers.measure("loss") == pytest.approx(float(keras.losses.Huber(1.5)(truth, given)))


def test_a_nearly_constant_target_does_not_outweigh_the_others(rng):
    varying, spike = rng.normal(size=200), np.r_[0.004, np.zeros(199)]
    truth = np.c_[varying, spike, rng.normal(5, 1e-6, 200)]
    exact = 1 - 0.01 / varying.var()
    assert Regression(loss="mse").predictions(truth + 0.1, truth).measure("r2") == pytest.approx(
        exact / 3
    )
    for alone in (truth[:, 1:2], truth[:, 1:]):  # A bar near 0 must not pass any answer at all.
        answers = Regression(loss="mse").predictions(alone + 0.1, alone)
        assert answers.measure("r2") == pytest.approx(metrics.r2_score(alone, alone + 0.1))


def test_wilson_interval_matches_scipy():
    from scipy.stats import binomtest

    for right, examples in [(0, 30), (27, 30), (720, 800), (800, 800)]:
        expected = binomtest(right, examples).proportion_ci(method="wilson")
        assert wilson(right / examples, examples) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("linear", linear_model.LogisticRegression()),
        ("neighbours", neighbors.KNeighborsClassifier()),
    ],
)
def test_classifying_baselines_match_scikit_learn(kind, model):
    def draw(rng, n):
        y = np.arange(n) % 3
        return (np.eye(3)[y] + rng.normal(0, 0.6, (n, 3))) * [1, 10, 100], y

    data = exam_of(draw, BAR, ("a", "b", "c")).dataset
    theirs = pipeline.make_pipeline(preprocessing.StandardScaler(), model)
    theirs.fit(data.train.x, data.train.y)
    ours = baseline_outputs(kind, data, CLASSIFICATION, data.held_out.x)
    assert (ours.argmax(1) == theirs.predict(data.held_out.x)).all()


def test_the_linear_baseline_is_the_least_squares_line():
    data = line_exam().dataset
    line = linear_model.LinearRegression().fit(data.train.x, data.train.y)
    ours = baseline_outputs("linear", data, Regression(), data.held_out.x)
    np.testing.assert_allclose(ours, line.predict(data.held_out.x), atol=1e-6)


def test_logistic_regression_on_a_bag_of_words_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    present = rng.random((400, 120)) < 0.02
    y = present[:, :30].any(1) ^ (rng.random(400) < 0.1)
    x = np.column_stack([present - present.mean(0), np.ones(400)])
    ours = Classification(("a", "b")).fit_linear(x, np.eye(2)[y.astype(int)])(x)
    # A penalty of 1 on each of two classes' weights is half that on their difference.
    theirs = linear_model.LogisticRegression(C=2, tol=1e-9).fit(present, y)
    np.testing.assert_allclose(ours, theirs.predict_proba(present), atol=5e-3)
