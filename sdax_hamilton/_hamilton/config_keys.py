"""The config keys that Hamilton's decorators say they read."""

from collections.abc import Iterable
from types import ModuleType

from sdax_hamilton.declarations import HAMILTON_STAGES


def config_keys(modules: Iterable[ModuleType]) -> set[str]:
    """Those of every function, whether the config chose it or not, and of those in its subdags."""
    keys: set[str] = set()
    functions = [each for module in modules for each in vars(module).values() if callable(each)]
    while functions:
        attributes = getattr(functions.pop(), "__dict__", {})
        for stage in HAMILTON_STAGES:
            listed = attributes.get(stage)
            for decorator in listed if isinstance(listed, list) else ():
                keys.update(decorator.required_config() or (), decorator.optional_config() or ())
                functions += getattr(decorator, "subdag_functions", ())
    return keys
