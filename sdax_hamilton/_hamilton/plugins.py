"""What Hamilton's data adapters and its plugins need besides the common treatment."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, Union

from hamilton.function_modifiers import adapters
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._hamilton.bindings import Input, check_literal, parameters_behind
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


def admit_expressions(
    decorator: object, before: Collection[str], after: list[Draft]
) -> list[Draft]:
    """In `with_columns` over a lazy frame, an expression may stand for a scalar."""
    if type(decorator).__module__ != "hamilton.plugins.h_polars_lazyframe":
        return after
    from polars import Expr

    scalars = {d.node.name for d in after if d.node.name not in before and d.node.type in _SCALARS}

    def or_expression(hint: Any) -> Any:
        return Union[hint, Expr]  # noqa: UP007 (not every hint supports `|`)

    def widened(draft: Draft) -> Draft:
        node = draft.node
        inputs = dict(node.input_types)
        for key in inputs.keys() & scalars:
            behind = parameters_behind(node, key)
            inputs[key] = Input.of(
                *(parameter(each.name, or_expression(each.hint), each.default) for each in behind)
            )
        true_type = or_expression(node.type) if node.name in scalars else draft.true_type
        return replace(draft, node=node.copy_with(input_types=inputs), true_type=true_type)

    return [widened(draft) for draft in after]
