"""Architecture rules, on files that Keras saved."""

import keras
import numpy as np
import pytest
from keras import layers

from grader.base.limits import Limits
from grader.base.model import LayerSummary, ModelFile, Summary
from grader.engines.loaded import LoadedModel
from grader.scoring.architecture import examine, output_activation
from grader.spec.checks import Architecture
from tests.scoring.exams import dense


def summary_of(folder, *steps):
    keras.Sequential([keras.Input((5, 4)), *steps]).save(folder / "model.keras")
    return LoadedModel(ModelFile(folder / "model.keras"), Limits()).summary


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: layers.Bidirectional(layers.LSTM(2)), "LSTM"),
        (lambda: layers.Bidirectional(layers.RNN(layers.GRUCell(2))), "GRU"),
        (lambda: layers.RNN([layers.GRUCell(2), layers.LSTMCell(2)]), "LSTM"),
        (lambda: layers.TimeDistributed(layers.Dense(2)), "Dense"),
        (lambda: layers.TimeDistributed(keras.Sequential([layers.Dropout(0.1)])), "Dropout"),
        (lambda: layers.SpectralNormalization(layers.Conv1D(2, 2)), "Conv1D"),
    ],
)
def test_a_rule_looks_inside_wrappers_and_cells(make, kind, tmp_path):
    summary = summary_of(tmp_path, make())
    assert not examine(Architecture(forbidden_layers=[kind]), summary)[0][0]
    assert examine(Architecture(required_layers=[kind]), summary)[0][0]
    assert examine(Architecture(forbidden_layers=["SimpleRNN"]), summary)[0][0]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: layers.ActivityRegularization(l1=0.1), "softmax"),
        (lambda: layers.GaussianDropout(0.1), "softmax"),
        (lambda: layers.SpatialDropout1D(0.1), "softmax"),
        (lambda: layers.Permute((2, 1)), "softmax"),
        (lambda: layers.TimeDistributed(layers.Dropout(0.1)), "softmax"),
        (lambda: layers.TimeDistributed(layers.Dense(3)), "linear"),
        (lambda: layers.BatchNormalization(), "linear"),
        (lambda: layers.Rescaling(2), "linear"),
    ],
)
def test_the_output_activation_shows_through_layers_that_keep_values(make, expected, tmp_path):
    assert output_activation(summary_of(tmp_path, layers.Dense(3, "softmax"), make())) == expected


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ({"max_parameters": 15}, None),
        ({"max_parameters": 14}, False),
        ({"min_parameters": 15}, None),
        ({"min_parameters": 16}, False),
        ({"max_depth": 1}, None),
        ({"min_depth": 2}, False),
        ({"required_layers": ["Dense"]}, None),
        ({"required_layers": ["Conv1D"]}, None),
        ({"forbidden_layers": ["Dense"]}, False),
        ({"forbidden_layers": ["Conv1D"]}, None),
        ({"output_activation": "softmax"}, True),
    ],
)
def test_a_file_cannot_show_that_own_code_keeps_a_rule(rule, holds):
    steps = LayerSummary("l", "Lambda", (4,), 0, own_code=True), dense("softmax", parameters=15)
    summary = Summary("toy", "3", (4,), (3,), steps, 15, "keras", own_code=("l",))
    assert examine(Architecture(**rule), summary)[0][0] is holds


def test_arrays_of_constants_are_no_way_around_a_budget(tmp_path):
    x = keras.Input((4,))
    hidden = keras.ops.matmul(layers.Rescaling([1, 2, 3, 4])(x / 255), np.ones((4, 50), "f4"))
    keras.Model(x, layers.Dense(1)(hidden)).save(tmp_path / "model.keras")
    summary = LoadedModel(ModelFile(tmp_path / "model.keras"), Limits()).summary
    assert (summary.parameters, summary.constants) == (51, 204)
    verdicts = [examine(Architecture(max_parameters=n), summary)[0][0] for n in (50, 254, 255)]
    assert verdicts == [False, None, True]
