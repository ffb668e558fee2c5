"""Where each layer's weights lie, in the two layouts that Keras has used."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from grader.modelfile import causes
from grader.modelfile.dialects import snake_case
from grader.modelfile.hdf5 import Hdf5
from grader.modelfile.parts import LISTS, Part

Locations = dict[Part, dict[str, str]]
"""For each layer, the path in the file of each of its own weights, by name and in order."""

_NOT_WEIGHTS = re.compile(
    r"/(optimizer|\w*metrics|loss|loss_tracker|compiled?_\w+|seed_generator|random_generator)/"
)
_RANDOM_STATE = re.compile(r"(StateVar|seed_generator_state)(:0)?$")
_STATISTICS = re.compile(r"moving_\w+|renorm_\w+|mean|variance|count|vector_u")


def locate(model: Part, file: Hdf5) -> Locations:
    """Refuses unless each weight that the model needs is there, and no other."""
    for root in ("model_weights", ""):
        if (names := file.texts(root, "layer_names")) is not None:
            if len(set(names)) < len(names) or len(names) > len(file.paths):
                raise causes.damaged()
            return _by_order(model, file, [f"{root}/{name}".lstrip("/") for name in names])
    return _ByClass(file).locate(model)


class _ByClass:
    """The layout of `.keras` and `.weights.h5`: `layers/dense_1/vars/0` is in the second Dense."""

    def __init__(self, file: Hdf5) -> None:
        self._unused: dict[str, str] = {}
        self._groups: dict[str, set[str]] = defaultdict(set)
        self._found: Locations = {}
        for path in file.paths:
            # Keras 2 wrote backslashes on Windows, and attributes have gained and lost underscores.
            tidy = path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
            tidy = tidy.replace("/_", "/")
            if not tidy.startswith("layers/") or _NOT_WEIGHTS.search(tidy):
                continue
            steps = tidy.split("/")
            if steps[-2] == "vars":
                self._unused[tidy] = path
            elif steps[-1] == "vars":
                self._groups["/".join(steps[:-2])].add(steps[-2])

    def locate(self, model: Part) -> Locations:
        if not self._unused and any(part.weight_names or part.custom for part in model.walk()):
            raise causes.unbuilt()
        self._visit(model, "")
        if self._unused:
            raise causes.wrong_weights(min(self._unused))
        return self._found

    def _visit(self, part: Part, group: str) -> None:
        # Beside its own vector, SpectralNormalization stores its layer's kernel a second time.
        if part.custom or part.kind == "SpectralNormalization":
            below = group if part.custom else f"{group}vars/"
            own = [path for path in self._unused if path.startswith(below)]
            self._found[part] = {p.removeprefix(group): self._unused.pop(p) for p in sorted(own)}
        else:
            self._found[part] = self._own(part, group)
        for role, parts in part.inner.items():
            forward = part.kind == "Bidirectional" and role == "layer"
            folder = group + ("forward_layer" if forward else role)
            names = self._names(folder, parts) if role in LISTS else [folder]
            for inner, name in zip(parts, names, strict=True):
                self._visit(inner, name + "/")

    def _own(self, part: Part, group: str) -> dict[str, str]:
        found, seen = {}, Counter[str]()
        for name in part.weight_names:
            owner, _, leaf = name.rpartition("/")
            folder = f"{group}{owner}/vars/".replace("//", "/")
            for key in (folder + str(seen[owner]), folder + leaf):
                if key in self._unused and name not in found:
                    found[name] = self._unused.pop(key)
            seen[owner] += 1
        if len(found) == len(part.weight_names):
            return found
        # A layer that two nested models share is described twice and stored once.
        for twin, paths in self._found.items():
            if not found and (twin.name, twin.kind, twin.settings) == (
                part.name,
                part.kind,
                part.settings,
            ):
                return paths
        raise causes.wrong_weights(part.name)

    def _names(self, folder: str, parts: Sequence[Part]) -> list[str]:
        """Keras 2.13 skips numbers, so the groups of a class are matched to its layers in order."""
        present = defaultdict(list)
        for name in sorted(self._groups[folder], key=lambda name: (len(name), name)):
            present[re.sub(r"_\d+$", "", name)].append(name)
        classes = [snake_case(part.saved_as) for part in parts]
        totals, seen, names = Counter(classes), Counter[str](), []
        for name in classes:
            index = seen[name]
            counted = f"{name}_{index}" if index else name
            names.append(present[name][index] if len(present[name]) == totals[name] else counted)
            seen[name] += 1
        return [f"{folder}/{name}" for name in names]


@dataclass(frozen=True)
class _Slot:
    part: Part
    name: str
    frozen: bool

    @property
    def is_statistic(self) -> bool:
        return bool(_STATISTICS.fullmatch(self.name))

    def likeness(self, path: str) -> int:
        """How well a path such as `conv1/kernel:0` fits this weight."""
        *folders, leaf = path.removesuffix(":0").split("/")
        return (f"/{self.part.name}/" in f"/{'/'.join(folders)}/") + self.name.endswith(leaf)


def _by_order(model: Part, file: Hdf5, groups: Sequence[str]) -> Locations:
    """The layout of `.h5`: one list of weights for each top-level layer that has any."""
    lists = {}
    for group in groups:
        names = file.texts(group, "weight_names") or []
        if names := [name for name in names if not _RANDOM_STATE.search(name)]:
            lists[group] = names
    if any("lora_kernel" in name for names in lists.values() for name in names):
        raise causes.unreadable()  # Only the other layout merges LoRA's factors into the kernel.
    stored = {group.removeprefix("model_weights/") for group in lists}
    layers = [
        layer
        for layer in model.inner["layers"]
        if any(part.weight_names or (part.custom and layer.name in stored) for part in layer.walk())
    ]
    if layers and not lists:
        raise causes.unbuilt()
    if len(layers) != len(lists):
        odd = stored ^ {layer.name for layer in layers}
        raise causes.wrong_weights(min(odd, default=model.name))
    found: Locations = defaultdict(dict)
    for layer, (group, names) in zip(layers, lists.items(), strict=True):
        for part in (part for part in layer.walk() if part.custom):
            own = [name for name in names if part is layer or f"/{part.name}/" in f"/{name}"]
            found[part] = {str(index): f"{group}/{name}" for index, name in enumerate(own)}
            names = [name for name in names if name not in own]
        slots = list(_slots(layer, False))
        saved = _saved_as(slots, len(names))
        distinct = list(dict.fromkeys(saved))
        if len(distinct) != len(names) or len(set(names)) != len(names):
            raise causes.wrong_weights(layer.name)
        paths = dict(zip(_saved_order(distinct, names), names, strict=True))
        for slot, source in zip(slots, saved, strict=True):
            found[slot.part][slot.name] = f"{group}/{paths[source]}"
    return found


def _saved_as(slots: list[_Slot], stored: int) -> list[_Slot]:
    """The slot under which each is stored: a layer that nested models share is stored once."""
    if len(slots) == stored:
        return slots
    first: dict[tuple[str, ...], _Slot] = {}
    return [first.setdefault((slot.part.name, slot.part.kind, slot.name), slot) for slot in slots]


def _slots(part: Part, frozen: bool) -> Iterator[_Slot]:
    frozen = frozen or not (part.trainable or part.wiring)
    yield from (_Slot(part, name, frozen) for name in part.weight_names)
    for parts in part.inner.values():
        for inner in parts:
            yield from _slots(inner, frozen)


def _saved_order(slots: list[_Slot], names: Sequence[str]) -> list[_Slot]:
    """Trainable weights come first, but versions disagree on what freezing a nested model does.

    The weights' names decide between the orders. They cannot be relied on alone, since TensorFlow
    renames the weights of a layer whose name it has met before.
    """
    orders = [
        sorted(slots, key=lambda slot: slot.frozen or slot.is_statistic),
        sorted(slots, key=lambda slot: slot.is_statistic),
        slots,
    ]
    return max(orders, key=lambda order: sum(map(_Slot.likeness, order, names)))
