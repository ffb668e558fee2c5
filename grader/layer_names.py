"""A misspelt layer in an architecture rule would fail, or pass, every student alike."""

from collections.abc import Collection

from grader.errors import UsageError
from grader.spec import Assignment
from grader.spec.base import did_you_mean
from grader.spec.checks import ArchitectureCheck


def require_known_names(assignment: Assignment) -> None:
    for number, check in enumerate(assignment.checks, 1):
        if not isinstance(check, ArchitectureCheck):
            continue
        rules = check.architecture
        named = {
            "required_layers": rules.required_layers,
            "forbidden_layers": rules.forbidden_layers,
            "output_activation": [rules.output_activation] if rules.output_activation else [],
        }
        for key, names in named.items():
            for name in names:
                if name not in (known := _known(key, assignment)):
                    raise UsageError(
                        f"{assignment.folder / 'assignment.toml'}: checks[{number}].architecture."
                        f"{key}: Keras has no `{name}`. {did_you_mean(name, known)}"
                    )


def _known(key: str, assignment: Assignment) -> Collection[str]:
    from grader.modelfile.kinds import KINDS
    from grader.modelfile.settings import ACTIVATIONS

    if key == "output_activation":
        return {*ACTIVATIONS, "linear"}
    if not (own := assignment.folder / "layers.py").exists():
        return KINDS
    from grader.modelfile import custom_layer_names

    return {*KINDS, *custom_layer_names(own)}
