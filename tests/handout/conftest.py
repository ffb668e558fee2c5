import pytest

from tests.handout.courses import new_course, small_course


@pytest.fixture
def course(tmp_path):
    return new_course(tmp_path / "course")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return small_course(tmp_path_factory.mktemp("small"))
