"""What Hamilton's data adapters and its pydantic plugin need besides the common treatment."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from hamilton.function_modifiers import adapters
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._hamilton.bindings import check_literal
from sdax_hamilton._hamilton.drafts import Draft
from sdax_hamilton._hamilton.signatures import parameter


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


def admit_dicts(decorator: object, before: Collection[str], after: list[Draft]) -> list[Draft]:
    """Under the pydantic plugin's `check_output`, a function may give a dict for its model."""
    if type(decorator).__module__ != "hamilton.plugins.h_pydantic":
        return after
    raw = {d.node.name for d in after if d.role != "validator" and d.node.name not in before}
    widened = raw | {name.removesuffix("_raw") for name in raw}
    return [
        replace(d, true_type=d.node.type | dict[str, Any]) if d.node.name in widened else d
        for d in after
    ]
