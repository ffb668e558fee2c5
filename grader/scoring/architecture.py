"""Facts about a model's layers, and the rules that a spec may set on them."""

from grader.base.i18n import Message
from grader.base.model import LayerSummary, Summary
from grader.modelfile.layers import traits_of
from grader.spec.checks import Architecture


def counts_for_depth(layer: LayerSummary) -> bool:
    return layer.parameters > 0 and not traits_of(layer.kind).per_feature


def kinds_in(summary: Summary) -> set[str]:
    """Every kind of layer that the model uses, including those inside wrappers and RNN cells."""
    kinds = {kind for layer in summary.layers for kind in (layer.kind, *layer.wrapped)}
    return kinds | {traits_of(kind).counts_as or kind for kind in kinds}


def depth(summary: Summary) -> int:
    return sum(map(counts_for_depth, summary.layers))


def output_activation(summary: Summary) -> str:
    last = _last_to_change_values(summary)
    return (last and last.activation) or "linear"


def _last_to_change_values(summary: Summary) -> LayerSummary | None:
    for layer in reversed(summary.layers):
        keeps = all(traits_of(kind).keeps_values for kind in (layer.kind, *layer.wrapped))
        if layer.activation or layer.own_code or not keeps:
            return layer
    return None


def requirements(rules: Architecture) -> list[Message]:
    lines = []
    least, most = rules.min_parameters, rules.max_parameters
    if least is not None and least == most:
        lines.append(Message("exactly {n:,} parameters", {"n": least}))
    if least is not None and least != most:
        lines.append(Message("at least {n:,} parameters", {"n": least}))
    if most is not None and least != most:
        lines.append(Message("at most {n:,} parameters", {"n": most}))
    if rules.min_depth is not None:
        lines.append(Message("depth (layers with weights) at least {n}", {"n": rules.min_depth}))
    if rules.max_depth is not None:
        lines.append(Message("depth (layers with weights) at most {n}", {"n": rules.max_depth}))
    lines += [_presence(kind, True) for kind in rules.required_layers]
    lines += [_presence(kind, False) for kind in rules.forbidden_layers]
    if rules.output_activation:
        lines.append(_ends_in(rules.output_activation))
    return lines


def examine(rules: Architecture, summary: Summary) -> list[tuple[bool | None, Message]]:
    """For each rule, whether it holds and what was found. None means that a person must judge.

    A student's own code can keep numbers of its own, do the work of any layer, or bypass one that
    the file lists. The file can then show that such a rule is broken, but not that it is kept.
    """
    found: list[tuple[bool | None, Message]] = []
    kept = None if summary.own_code else True
    holds: bool | None
    if (rules.min_parameters, rules.max_parameters) != (None, None):
        holds = _within(summary.parameters, rules.min_parameters, rules.max_parameters) and kept
        if holds and not _within(summary.parameters + summary.constants, 0, rules.max_parameters):
            holds = None
        found.append((holds, Message("{n:,} parameters", {"n": summary.parameters})))
    if (rules.min_depth, rules.max_depth) != (None, None):
        least = None if _may_hide_depth(summary) else rules.min_depth
        holds = _within(depth(summary), least, rules.max_depth) and kept
        found.append((holds, Message("depth {n}", {"n": depth(summary)})))
    kinds = kinds_in(summary)
    for kind in rules.required_layers:
        holds = kept and kind in kinds
        found.append((holds, _presence(kind, kind in kinds)))
    for kind in rules.forbidden_layers:
        holds = kind not in kinds and kept
        found.append((holds, _presence(kind, kind in kinds)))
    if rules.output_activation:
        # Code that runs earlier would gain nothing by bypassing a last activation that is there.
        actual = output_activation(summary)
        last = _last_to_change_values(summary)
        holds = None if last and last.own_code else actual == rules.output_activation
        found.append((holds, _ends_in(actual)))
    return found


def _may_hide_depth(summary: Summary) -> bool:
    """A student's class with weights counts as one layer, and may hold any number."""
    return any(
        layer.parameters and kind.startswith("own.")
        for layer in summary.layers
        for kind in (layer.kind, *layer.wrapped)
    )


def _within(value: int, least: int | None, most: int | None) -> bool:
    return (least is None or value >= least) and (most is None or value <= most)


def _presence(kind: str, present: bool) -> Message:
    if present:
        return Message("uses {layer}", {"layer": kind})
    return Message("no {layer}", {"layer": kind})


def _ends_in(activation: str) -> Message:
    return Message("{activation} output", {"activation": activation})
