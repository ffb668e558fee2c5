import pytest

from tests.grading.toy import Toy, save_models


@pytest.fixture(scope="session")
def toy_models(tmp_path_factory):
    save_models(folder := tmp_path_factory.mktemp("models"))
    return folder


@pytest.fixture
def toy(tmp_path, toy_models):
    return Toy.start(tmp_path / "course", toy_models)


@pytest.fixture
def no_model_runs(monkeypatch):
    """Call it, and from then on a worker that is asked to open a file fails the test."""

    def fail(*_):
        pytest.fail("a model was run")

    return lambda: monkeypatch.setattr("grader.inference.workers.Workers.open", fail)
