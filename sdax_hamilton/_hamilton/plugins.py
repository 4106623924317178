"""What Hamilton's data adapters and its plugins need besides the common treatment."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from hamilton.function_modifiers import adapters
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._hamilton.bindings import check_literal
from sdax_hamilton._hamilton.drafts import Draft
from sdax_hamilton._hamilton.signatures import parameter

_SCALARS = (bool, int, float, str)


def check_adapter_literals(decorator: object, nodes: Iterable[HamiltonNode]) -> None:
    """Refuse a literal of `load_from` or `save_to` that misfits a plain `str`, `int` or `float`.

    Beyond those, adapters declare less than the libraries behind them take.
    """
    if isinstance(decorator, adapters.LoadFromDecorator):
        classes, tag = decorator.loader_classes, "hamilton.data_loader.classname"
    elif isinstance(decorator, adapters.SaveToDecorator):
        classes, tag = decorator.saver_classes, "hamilton.data_saver.classname"
    else:
        return
    chosen = {node.tags.get(tag): node.name for node in nodes}
    _, literals = adapters.resolve_kwargs(decorator.kwargs)
    for adapter in (each for each in classes if each.__qualname__ in chosen):
        hints = {**adapter.get_required_arguments(), **adapter.get_optional_arguments()}
        for name, literal in literals.items():
            is_plain = isinstance(literal, str | int | float) and not isinstance(literal, bool)
            if is_plain and hints.get(name) in (str, int, float):
                check_literal(chosen[adapter.__qualname__], parameter(name, hints[name]), literal)


def mark_alternatives(
    decorator: object, before: Collection[str], after: list[Draft]
) -> list[Draft]:
    """Note on nodes what a plugin lets them give in place of the type that they declare."""
    plugin = type(decorator).__module__
    new = [draft.node for draft in after if draft.node.name not in before]
    if plugin == "hamilton.plugins.h_pydantic":
        # A dict may stand for a model, also in the pipe steps that lead up to the check.
        other: Any = dict[str, Any]
        models = [node.type for node in new if node.name.endswith("_raw")]
        names = {draft.node.name for draft in after if draft.node.type in models}
    elif plugin == "hamilton.plugins.h_polars_lazyframe":
        from polars import Expr

        other, names = Expr, {node.name for node in new if node.type in _SCALARS}
    else:
        return after
    return [replace(d, alternative_type=other) if d.node.name in names else d for d in after]
