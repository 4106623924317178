"""Works out what a decorated function was called with, from the values of its node's inputs.

Decorators rename inputs and bind values, so the two differ. It is needed only after a failure, so
that the user can call the function by hand, and costs a call that succeeds nothing.
"""

from collections.abc import Mapping
from typing import Any

from hamilton.node import Node as HamiltonNode

from sdax_hamilton._hamilton.bindings import parameters_behind


def arguments_of(
    node: HamiltonNode, bindings: Mapping[str, Any], inputs: Mapping[str, Any]
) -> dict[str, Any]:
    """By parameter. `bindings` has each `source`, `value` and `group` that a decorator gave."""
    arguments: dict[str, Any] = {}
    for name, binding in bindings.items():
        members = getattr(binding, "sources", None)
        if isinstance(members, Mapping):
            arguments[name] = {key: getattr(each, "value", None) for key, each in members.items()}
        elif members is not None:
            arguments[name] = [getattr(each, "value", None) for each in members]
        elif hasattr(binding, "value"):
            arguments[name] = binding.value
    for key, value in inputs.items():
        for parameter in parameters_behind(node, key):
            if parameter.member is not None and parameter.name in arguments:
                arguments[parameter.name][parameter.member] = value
            else:
                arguments[parameter.name] = value
    for key in node.input_types.keys() - inputs.keys():
        # One of these may have no default of its own, and be using the other's.
        if len(sharing := parameters_behind(node, key)) > 1:
            arguments.update((each.name, each.default) for each in sharing)
    return arguments
