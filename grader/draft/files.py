"""The text of a drafted assignment's files."""

from collections.abc import Mapping
from pathlib import Path

from grader.base.files import toml_value
from grader.draft.bar import Bar
from grader.draft.survey import Survey

_TEMPLATES = Path(__file__).with_name("templates")


def lesson(found: Survey) -> str:
    """A lesson is itself a template, which each release fills in, so it is copied as it is."""
    return _template(found, "lesson.md.j2")


def code(found: Survey, name: str) -> str:
    """Write `solution.py` or `wrong_attempts.py`. The more data there is, the fewer the epochs."""
    import jinja2

    task, pictures = found.task_kind, found.input_kind.suits_convolutions
    most_epochs, budget = (40, 80_000) if pictures else (300, 1_000_000)
    template = jinja2.Template(
        _template(found, f"{name}.j2"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    last = "" if found.outputs else task.last_layer(task.output_sizes(found.source.y[0].size)[0])
    epochs = max(3, min(most_epochs, budget // len(found.source.x)))
    return str(template.render(found=found, task=task, last_layer=last, epochs=epochs))


def _template(found: Survey, name: str) -> str:
    own = _TEMPLATES / found.templates / name
    return (own if own.exists() else _TEMPLATES / "generic" / name).read_text("utf-8")


def title_of(name: str) -> str:
    return name.replace("-", " ").replace("_", " ").capitalize()


def spec(name: str, source: str, found: Survey, bar: Bar) -> str:
    task = found.task_kind
    top = {
        "title": title_of(name),
        "task": found.task,
        "classes": found.classes or None,
    }
    data = {
        "source": source,
        "inputs": found.input_kind.name,
        "shape": found.source.x.shape[1:] or None,
        "label": found.label or None,
        "ignore": found.ignore or None,
    }
    preprocessing = {
        "scale": found.input_kind.usual_scale,
        "target_scale": "standard" if task.scales_targets else None,
    }
    lines = [
        "# A draft. The task, the label and the bar are guesses from the data: check them.",
        *(f"# {toml_value(note)[1:-1]}" for note in found.source.notes),
        *_keys({**top, **found.settings}),
        "\n[data]",
        *_keys({**data, **found.data, "validation": 0.2}),
        _held_out(found),
        "\n[preprocessing]",
        *_keys({**preprocessing, **found.preprocessing}),
    ]
    tasks = found.outputs or {"": task}
    for output, own in tasks.items():
        own_bar = bar.outputs.get(output, bar)
        check = {
            "output": output or None,
            "metric": own_bar.metric or own.reported[0],
            "baseline": own_bar.baseline,
            **own_bar.keys,
            "bar": own_bar.value,
            "points": max(1, 10 // len(tasks)),
        }
        lines += [f"\n# {own_bar.comment or _bar_comment(own_bar)}", "[[checks]]", *_keys(check)]
    return "\n".join([*lines, ""])


def _keys(table: Mapping[str, object]) -> list[str]:
    return [f"{key} = {toml_value(value)}" for key, value in table.items() if value is not None]


def _bar_comment(bar: Bar) -> str:
    if bar.baseline:
        return (
            "The bar is added to the score of a simple model fitted on the same training examples."
        )
    if bar.reached:
        return "A simple model reaches this bar, and guessing does not."
    return "No simple model beats guessing here, so this bar may be out of reach: check the label."


def _held_out(found: Survey) -> str:
    if found.source.times is not None:
        return "held_out = 0.2  # The latest rows. Those before them are for validation."
    if found.split_as:
        return f"split_as = {toml_value(found.split_as)}  # Both hold out the same rows."
    return "# The data's own test set is held out." if found.source.test.any() else "held_out = 0.2"
