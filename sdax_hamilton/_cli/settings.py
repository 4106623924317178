"""Turns `--config`, `--output` and `--input` into a Driver, a plan and its inputs."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from sdax_hamilton._cli import BadUsage
from sdax_hamilton._cli.parsing import parse
from sdax_hamilton._graph.request import defaulted_inputs
from sdax_hamilton._hamilton.config_keys import config_keys
from sdax_hamilton._types import type_name
from sdax_hamilton._wording import did_you_mean, listing
from sdax_hamilton.driver import Driver
from sdax_hamilton.plan import PreparedPlan

_log = logging.getLogger("sdax_hamilton")

Pairs = list[tuple[str, str]]


def driver_with_config(modules: list[ModuleType], config: Pairs, **options: Any) -> Driver:
    """A config value that some node takes is read by that node's annotation."""
    texts = _distinct("--config", config)
    # The config decides which nodes there are, so it is first read with no annotation.
    guessed = {name: parse(f"--config {name}", text, []) for name, text in texts.items()}
    driver = Driver(*modules, config=guessed, **options)
    hints = _annotations(driver)
    known = {*hints, *driver.nodes, *config_keys(modules)}
    for name in texts:
        if name not in known:
            if near := did_you_mean(name, known):
                raise BadUsage(f"Nothing reads --config {name}.{near}")
            # It is not refused, as a decorator may read a key that it does not declare.
            _log.warning("No node or decorator asks for --config %s.", name)
    values = {n: parse(f"--config {n}", text, hints.get(n, [])) for n, text in texts.items()}
    is_same = all(type(values[n]) is type(guessed[n]) and values[n] == guessed[n] for n in texts)
    return driver if is_same else Driver(*modules, config=values, **options)


def plan_and_inputs(
    driver: Driver, outputs: list[str], inputs: Pairs, *, keep_going: bool
) -> tuple[PreparedPlan, dict[str, Any]]:
    """An input that only other outputs need is left out. One that no node takes is refused."""
    texts = _distinct("--input", inputs)
    graph = driver._graph
    known = [name for name in _annotations(driver) if name not in graph.nodes]
    for name in outputs:
        if name not in graph.nodes and name not in known:
            raise BadUsage(f"There is no node {name!r}.{_offer(name, graph.nodes, 'nodes')}")
    for name in texts:
        if name in graph.config:
            raise BadUsage(f"{name!r} is given as --input and as --config. Remove one of the two.")
        if name in graph.nodes:
            raise BadUsage(f"{name!r} is a node, not an input. To replace it, use --config.")
        if name not in known:
            raise BadUsage(f"No node takes the input {name!r}.{_offer(name, known, 'inputs')}")
    plan = driver.prepare(
        list(dict.fromkeys(outputs)),
        optional_inputs=defaulted_inputs(graph).intersection(texts),
        keep_going=keep_going,
    )
    if held := plan._resource_outputs:
        raise BadUsage(
            f"Output {listing(held)} is a resource or borrows from one, so it is released before "
            "it could be printed. Ask for a node that reads what you need from it."
        )
    needed = plan.required_inputs
    if missing := [name for name in needed if name not in texts]:
        kinds = {name: type_name(needed[name][0]) if needed[name] else "value" for name in missing}
        flags = " ".join(f"--input {name}=<{kind}>" for name, kind in kinds.items())
        near = did_you_mean(missing[0], graph.nodes)
        slip = f", unless a parameter is misspelt.{near}" if near else ""
        raise BadUsage(f"Missing input {listing(missing)}. Add {flags}{slip}")
    return plan, {n: parse(f"--input {n}", texts[n], hints) for n, hints in needed.items()}


def _distinct(flag: str, pairs: Pairs) -> dict[str, str]:
    texts: dict[str, str] = {}
    for name, text in pairs:
        if name in texts:
            raise BadUsage(f"{flag} {name} is given twice. For a list, write JSON: {name}='[1, 2]'")
        texts[name] = text
    return texts


def _annotations(driver: Driver) -> dict[str, list[Any]]:
    """Each name that some node takes, with the types that are declared for it."""
    hints: dict[str, list[Any]] = defaultdict(list)
    for node in driver._graph.nodes.values():
        for need in node.needs:
            hints[need.source] += need.types
    return dict(hints)


def _offer(name: str, known: Iterable[str], kind: str) -> str:
    return did_you_mean(name, known) or f" The dataflow's {kind} are: {listing(known) or 'none'}."
