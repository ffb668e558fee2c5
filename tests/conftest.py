import os
from pathlib import Path

import pytest

from tests.grading.toy import Toy, save_models

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """Real models and data sets that cannot be redistributed with the project."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real models and data sets in ../shared")
    return folder


@pytest.fixture(scope="session")
def toy_models(tmp_path_factory):
    save_models(folder := tmp_path_factory.mktemp("models"))
    return folder


@pytest.fixture
def toy(tmp_path, toy_models):
    return Toy.start(tmp_path / "course", toy_models)
