"""A course's data sets: drawn once, stored, and found again by what they were drawn from."""

import json
import shutil
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.base.errors import UsageError
from grader.base.files import write_atomically
from grader.base.model import Shape
from grader.course import Course
from grader.data.dataset import Dataset, Examples
from grader.data.generator_files import any_changed
from grader.data.store import StoredArrays
from grader.inputs.base import Source
from grader.spec import Assignment
from grader.spec.checks import MetricCheck

_LARGE_FILE = 1 << 20


@dataclass(frozen=True)
class Provenance:
    credit: str
    """Empty for imported data, which need not be what the spec credits."""
    imported: str | None
    """The name of the file that was imported in place of the source."""
    columns: tuple[str, ...]
    """For a table, the name of each input and then of each target."""
    notes: tuple[str, ...]
    public: bool
    """Whether the three sets are the same rows, with nothing held back."""


@dataclass(frozen=True, eq=False)
class SourceRows:
    """Positions in the source file."""

    held_out: NDArray[np.intp]
    handed_out: NDArray[np.intp]


def load_dataset(course: Course, assignment: Assignment) -> Dataset:
    owner = data_owner(course, assignment)
    stored = _stored(course, owner)

    def examples(name: str) -> Examples:
        steps = stored[f"{name}_steps"] if stored.has(f"{name}_steps") else None
        return Examples(stored[f"{name}_x"], stored[f"{name}_y"], steps)

    dataset = Dataset(
        assignment.preprocessing,
        examples("train"),
        examples("validation"),
        examples("held_out"),
        stored.facts["digest"],
        examples("practice") if stored.has("practice_x") else None,
        owner.data.inputs,
    )
    _check_fit(assignment, dataset)
    return dataset


def draw_from(course: Course, assignment: Assignment, source: Source) -> None:
    """Store an assignment's sets from `source`, which is its source file as already read."""
    _stored(course, assignment, source)


def provenance(course: Course, assignment: Assignment) -> Provenance:
    owner = data_owner(course, assignment)
    facts = _stored(course, owner).facts
    return Provenance(
        "" if facts["imported"] else owner.data.credit,
        facts["imported"],
        tuple(facts["columns"]),
        tuple(facts["notes"]),
        owner.data.public,
    )


def input_shape(course: Course, assignment: Assignment) -> Shape | None:
    """What a model takes, from the spec alone. None where it states no `shape`."""
    if not assignment.has_model:
        return None
    shape = data_owner(course, assignment).data.shape
    if shape is None:
        return None
    if crop := assignment.preprocessing.crop:
        shape = (*crop, *shape[2:])
    return (*shape[:2], 1) if assignment.preprocessing.grey and shape[2:] == (3,) else shape


def target_count(course: Course, assignment: Assignment) -> int:
    """How many numbers a regression must give. Nothing is downloaded to find out."""
    data = data_owner(course, assignment).data
    if assignment.task_kind.has_classes or data.label:
        return (len(data.label) or 1) * data.horizon
    if data.downloaded and assignment.id not in course.releases():
        return 1
    return int(load_dataset(course, assignment).train.y[0].size)


def source_file_hash(course: Course, assignment: Assignment) -> str | None:
    """Equal for assignments that are drawn from one file. None for a generator or an import."""
    owner = data_owner(course, assignment)
    if owner.data.generated or (_import_folder(course, owner) / "current").exists():
        return None
    return _source_hash(course, owner)


def split_name(course: Course, assignment: Assignment) -> str:
    """The assignment that decides which rows this one holds out: itself, or one that it names."""
    owner = data_owner(course, assignment)
    return (_split_leader(course, owner) or owner).id


def source_rows(course: Course, assignment: Assignment) -> SourceRows:
    """Reads the source again, so it is only for an assignment with a `source_file_hash`."""
    from grader.data.draw import positions_of

    dataset = load_dataset(course, assignment)
    sets = [s for s in (dataset.held_out, dataset.train, dataset.validation, dataset.practice) if s]
    held_out, *handed_out = positions_of(sets, data_owner(course, assignment), course.secret())
    return SourceRows(held_out, np.concatenate(handed_out))


def preparation(assignment: Assignment) -> dict[str, Any]:
    """The settings, other than the data, that the students' models are trained to."""
    steps = assignment.preprocessing.model_dump(mode="json", exclude={"accept"})
    steps["scales"] = [f"{name}: {scale}" for name, scale in sorted(steps["scales"].items())]
    if assignment.outputs:
        steps["outputs"] = [f"{o.name}: {', '.join(o.classes)}" for o in assignment.outputs]
    steps |= {key: 0 for key in steps if steps[key] is None}  # TOML has no null.
    return steps | {"crop": steps["crop"] or [], "classes": list(assignment.classes)}


def require_same_preparation(course: Course, assignment: Assignment) -> None:
    name, now = assignment.id, preparation(assignment)
    for key, released in course.released_preparation(name).items():
        if now.get(key) != released:
            raise UsageError(
                f"{name} was released with `{key} = {json.dumps(released, ensure_ascii=False)}`, "
                f"which has changed since, so the students' models would be graded on other terms "
                f"than they were trained on. Undo the change, or hand out a new handout with "
                f"`grader release {name} --confirm`."
            )


def require_released(course: Course, assignment: Assignment, dataset: Dataset) -> None:
    """Refuse to grade on data that may not match what the students were given."""
    name, released = assignment.id, course.releases().get(assignment.id)
    require_same_preparation(course, assignment)
    if released not in (None, dataset.digest):
        raise UsageError(
            f"The data of {name} is not what was released: its `[data]` table, source or import "
            f"has changed. Undo the change, or hand out the new data with "
            f"`grader release {name} --confirm`."
        )
    owner = data_owner(course, assignment)
    if released or owner.data.public:
        return
    scales = {assignment.preprocessing.scale, assignment.preprocessing.target_scale}
    if _stored(course, owner).facts["secret_split"]:
        reason = "its held-out rows could be the very ones that students trained on"
    elif scales & {"standard", "min-max", "max"}:
        reason = "its scaling, fitted on the training rows, would differ from the students'"
    else:
        return
    raise UsageError(
        f"This course has not released {name}, so {reason}. Run `grader release {name}` and hand "
        f"that out, or `grader restore` a backup of the course that released it."
    )


def import_data(course: Course, assignment: Assignment, path: Path) -> str:
    """Use `path` in place of the assignment's source from now on. Returns what was done."""
    from grader.data.draw import split_source
    from grader.data.store import save_import
    from grader.inputs.read import read_source

    owner = data_owner(course, assignment)
    source = read_source(path, owner.data, owner.task_kind)
    split_source(source, owner, course.secret())  # What cannot be used must replace nothing.
    folder = _import_folder(course, owner)
    save_import(folder, owner, source, path.resolve().name, keep_older=bool(course.releases()))
    dataset = load_dataset(course, assignment)
    sets = {
        "training": dataset.train,
        "validation": dataset.validation,
        "held out": dataset.held_out,
        "practice": dataset.practice,
    }
    sizes = ", ".join(f"{len(examples):,} {name}" for name, examples in sets.items() if examples)
    lines = [
        f"Imported {len(source.x):,} examples for {assignment.id}: "
        f"{'all are public' if owner.data.public else sizes}.",
        *source.notes,
    ]
    if owner is not assignment:
        lines.append(f"This is the data of {owner.id} too.")
    if course.releases().get(assignment.id, dataset.digest) != dataset.digest:
        lines.append(
            f"This is not the data that was released, so grading is refused until you run "
            f"`grader release {assignment.id} --confirm`. To go back, delete "
            f"{folder / 'current'} for the spec's source, or replace it with the `current` in an "
            f"earlier import's folder beside it."
        )
    return "\n".join(lines)


def data_owner(course: Course, assignment: Assignment) -> Assignment:
    """The assignment whose `[data]` table applies."""
    if not assignment.has_model:
        raise UsageError(f"`{assignment.id}` has no `task` and no `[data]`: it takes no model.")
    if assignment.data.same_as is None:
        return assignment
    owner = course.assignment(assignment.data.same_as)
    if owner.data.same_as or (owner.task, len(owner.classes)) != (
        assignment.task,
        len(assignment.classes),
    ):
        raise UsageError(
            f"{assignment.id}: `data.same_as` must name an assignment with a `source`, the same "
            f"task and as many classes."
        )
    return owner


def _import_folder(course: Course, assignment: Assignment) -> Path:
    return course.private / "imports" / assignment.id


def _stored(
    course: Course, assignment: Assignment, already_read: Source | None = None
) -> StoredArrays:
    """Find the drawn sets, or draw them. Older drawings are then deleted, unless released."""
    secret, data = course.secret(), assignment.data
    home = course.private / "data" / assignment.id
    imports = _import_folder(course, assignment)
    source, leader = _source_hash(course, assignment), _split_leader(course, assignment)
    if leader:
        source += _stored(course, leader).facts["digest"]
    # Defaults are left out so that a key added by a later version changes no stored name.
    settings = data.model_dump(exclude={"credit", "source", "sha256"}, exclude_defaults=True)
    if assignment.outputs:
        settings["outputs"] = [(o.name, o.task, o.classes) for o in assignment.outputs]
    recipe = json.dumps([source, settings, assignment.task, assignment.classes], sort_keys=True)
    folder = home / sha256(secret + recipe.encode()).hexdigest()[:16]
    if stored := StoredArrays.open(folder):
        read = stored.facts.get("read")
        if not read or stored.facts["digest"] in course.releases().values():
            return stored
        if not any_changed(read, assignment.folder):
            return stored

    from grader.data.draw import draw

    held_rows = source_rows(course, leader).held_out if leader else None
    drawn = draw(assignment, secret, imports, held_rows, already_read)
    if stored:
        shutil.rmtree(folder, ignore_errors=True)
    stored = StoredArrays.write(folder, *drawn)
    released = course.releases().values()
    for manifest in home.glob("[!.]*/manifest.json"):
        older = manifest.parent
        if older != folder and not any(digest in manifest.read_text() for digest in released):
            shutil.rmtree(older, ignore_errors=True)
    return stored


def _split_leader(course: Course, assignment: Assignment) -> Assignment | None:
    """The assignment that `data.split_as` names."""
    if assignment.data.split_as is None:
        return None
    leader = data_owner(course, course.assignment(assignment.data.split_as))
    source = source_file_hash(course, assignment)
    same_file = source is not None and source == source_file_hash(course, leader)
    if leader.data.split_as or leader.data.public or not same_file:
        raise UsageError(
            f"{assignment.id}: `data.split_as` must name an assignment that holds rows out, has no "
            f"`split_as` itself, and has the very same `source` file. Neither may use an import."
        )
    return leader


def _source_hash(course: Course, assignment: Assignment) -> str:
    current, data = _import_folder(course, assignment) / "current", assignment.data
    if current.exists():
        return str(json.loads(current.read_bytes())["pool"])
    home = course.private / "data" / assignment.id
    return data.sha256 or _content_hash(assignment.folder / data.source, home)


def _content_hash(source: Path, home: Path) -> str:
    """Of a file or folder. A large one is read again only when its sizes or times change."""
    if not source.exists():
        raise UsageError(f"{source}, the `data.source` of {home.name}, does not exist.")
    files = sorted(filter(Path.is_file, source.rglob("*"))) if source.is_dir() else [source]
    names = [file.relative_to(source).as_posix() for file in files]
    stats = [(stat.st_size, stat.st_mtime_ns, stat.st_ino) for stat in map(Path.stat, files)]
    stamp, memo = sha256(repr((names, stats)).encode()).hexdigest(), home / "source"
    large = sum(size for size, *_ in stats) > _LARGE_FILE
    if large and memo.exists() and memo.read_text().startswith(stamp):
        return memo.read_text().removeprefix(stamp)
    total = sha256(repr(names).encode())
    for file in files:
        with file.open("rb") as content:
            total.update(file_digest(content, "sha256").digest())
    if large:
        write_atomically(memo, stamp + total.hexdigest())
    return total.hexdigest()


def _check_fit(assignment: Assignment, dataset: Dataset) -> None:
    """Refuse the faults of a spec that show only once its data is loaded."""
    steps, spec = assignment.preprocessing, assignment.folder / "assignment.toml"
    problem = dataset.input_kind.problem_with(steps, dataset.train.x.shape[1:])
    if not assignment.task_kind.scales_targets and steps.target_scale != "raw":
        problem = problem or "`target_scale` applies only to a regression"
    if assignment.task == "reconstruction" and dataset.copies_inputs and not assignment.bottleneck:
        raise UsageError(
            f"{spec}: the targets are the inputs, so a model that copies them would be perfect. "
            f"Set `bottleneck` to the size of the code, such as 64."
        )
    if problem:
        raise UsageError(f"{spec}: preprocessing: {problem}.")
    window = 0 if dataset.train.steps is None else dataset.train.x.shape[1]
    if window and assignment.hand_in == "predictions":
        raise UsageError(
            f"{spec}: a series cannot be handed in as predictions, as each held-out window holds "
            f"the answers to the windows before it."
        )
    for check in assignment.checks:
        if isinstance(check, MetricCheck) and check.lag > window:
            raise UsageError(
                f"{spec}: the baseline `{check.baseline}` needs a series with a `window` of "
                f"{check.lag} or more steps."
            )
