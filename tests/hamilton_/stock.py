"""Runs a dataflow under stock Hamilton and under our Driver, for comparison."""

import textwrap

from hamilton import driver as stock_driver

from sdax_hamilton import Driver
from tests.flows import build

IMPORTS = """\
import functools, typing
from typing import Any
import pandas as pd
from hamilton import node
from hamilton.data_quality import base as quality
from hamilton.function_modifiers import *
from hamilton.function_modifiers import base
from hamilton.htypes import Collect, Parallelizable
"""
POWER_USER = {"hamilton.enable_power_user_mode": True}


def flow(source, **options):
    """A module of the source, with Hamilton's decorators in scope."""
    return build(IMPORTS + textwrap.dedent(source), **options)


def run(sources, names, config=None, **inputs):
    """The outputs of our Driver."""
    sources = sources if isinstance(sources, list) else [sources]
    return execute(Driver(*sources, config=config), names, inputs)


def execute(driver, names, inputs):
    """As Hamilton does: an input overrides a default, and one that nothing takes is ignored."""
    required = driver.prepare(names).required_inputs
    optional = [name for name in inputs if name not in required and _takes(driver, names, name)]
    given = {name: inputs[name] for name in (*required, *optional)}
    return driver.prepare(names, optional_inputs=optional).execute_sync(inputs=given)


def _takes(driver, names, optional):
    try:
        driver.prepare(names, optional_inputs=[optional])
    except ValueError:
        return False
    return True


def stock(*modules, config=None, materializers=(), overrides=False):
    builder = stock_driver.Builder().with_modules(*modules).with_config(dict(config or {}))
    builder = builder.with_materializers(*materializers) if materializers else builder
    return (builder.allow_module_overrides() if overrides else builder).build()


def stock_results(driver, inputs):
    """The value of every node of a stock driver."""
    names = [name for name, node in driver.graph.nodes.items() if not node.user_defined]
    return comparable(driver.execute(names, inputs=inputs))


def our_results(driver, inputs):
    return comparable(execute(driver, driver.nodes, inputs))


def assert_same(source, config=None, **inputs):
    """Every node has the same name and value under both drivers."""
    ours = our_results(Driver(flow(source), config=config), inputs)
    assert ours == stock_results(stock(flow(source), config=config), inputs)
    return ours


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key != "file_metadata"}
    if isinstance(value, tuple | list):
        return type(value)(map(comparable, value))
    if type(value).__module__.startswith(("pandas", "polars")):
        return type(value).__name__, str(value) if "Lazy" not in type(value).__name__ else None
    if type(value).__name__ == "ValidationResult":
        return value.passes
    return value
