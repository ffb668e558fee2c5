from tests.grading.conftest import toy, toy_models

__all__ = ["toy", "toy_models"]
