"""Turns a call in the style of Hamilton's driver into a strict plan and its exact inputs."""

import inspect
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial
from typing import Any

from sdax_hamilton._graph.checks import resource_names
from sdax_hamilton._graph.model import Graph
from sdax_hamilton._graph.request import defaulted_inputs, distinct_names
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._wording import did_you_mean, how_to_fake
from sdax_hamilton.events import Event, RunEnded
from sdax_hamilton.plan import PreparedPlan

_log = logging.getLogger("sdax_hamilton")

MOST_PLANS = 128


class Calls:
    """The plans of one Driver's recent calls, by their shape. Any thread may use it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._defaulted = defaulted_inputs(graph)
        self._plans: OrderedDict[Hashable, PreparedPlan] = OrderedDict()
        self._lenders: set[PlanRun] = set()
        self._warned_of: set[str] = set()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Calls, (self._graph,)

    def plan_and_inputs(
        self,
        prepare: Callable[..., PreparedPlan],
        final_vars: Collection[str],
        inputs: dict[str, Any],
        overrides: Mapping[str, Any],
        lender: PlanRun | None,
        options: dict[str, Any],
    ) -> tuple[PreparedPlan, dict[str, Any]]:
        """The plan for this call, and those of the inputs that it should be given."""
        outputs = distinct_names("final_vars", final_vars)
        optional, overridden = self._defaulted.intersection(inputs), frozenset(overrides)
        settings = None
        if options:
            optional = optional.union(_listed("optional_inputs", options))
            overridden = overridden.union(_listed("override_nodes", options))
            # A scope is a mapping, and so has no hash. Its run stands for it.
            settings = frozenset((k, repr(v)) for k, v in options.items() if k != "within") or None
        # Only planning looks for stale borrowed values, and any cell may have made one stale.
        cell = live.current_cell() if lender else None
        shape = (outputs, optional, overridden, lender, cell, settings)
        with self._lock:
            if (plan := self._plans.get(shape)) is None:
                _check_options(options, prepare)
                plan = prepare(
                    outputs,
                    optional_inputs=sorted(optional),
                    override_nodes=sorted(overridden, key=str),
                    **options,
                )
                self._keep(shape, plan, lender)
            self._plans.move_to_end(shape)
        for name in inputs.keys() - plan._selection.inputs:
            self.check_ignorable(name, inputs, plan._selection, lender)
            del inputs[name]
        return plan, inputs

    def _keep(self, shape: Hashable, plan: PreparedPlan, lender: PlanRun | None) -> None:
        self._plans[shape] = plan
        if len(self._plans) > MOST_PLANS:
            self._plans.popitem(last=False)
        if lender and lender not in self._lenders:
            self._lenders.add(lender)
            lender.listeners.append(partial(self._forget_once_ended, lender.number))

    def _forget_once_ended(self, number: int, event: Event) -> None:
        """The plans within a closed scope can never run again, but would keep its values alive."""
        if isinstance(event, RunEnded):
            with self._lock:
                self._lenders = {each for each in self._lenders if each.number != number}
                for shape, plan in list(self._plans.items()):
                    if plan._loan and plan._loan.lender.number == number:
                        del self._plans[shape]

    def check_ignorable(
        self, name: str, given: Collection[str], selection: Selection, lender: PlanRun | None
    ) -> None:
        """Refuse an input that the plan does not take, if the caller must have meant it to."""
        if name in selection.config:
            raise ValueError(
                f"Input {name!r} is also set by the Driver's config. Remove one of the two."
            )
        if name in selection.borrowed or (lender and name in lender.selection.inputs):
            raise ValueError(
                f"Input {name!r} was fixed when the enclosing scope was opened. "
                "Leave it out, or open a scope with the other value."
            )
        if name in selection.nodes and name in resource_names(selection.nodes):
            raise ValueError(
                f"Input {name!r} is a resource, which the run acquires. {how_to_fake(name)}"
            )
        if name in selection.nodes and name not in self._warned_of:
            self._warned_of.add(name)
            _log.warning("Input %r is ignored, as it is a node. Pass it in overrides=.", name)
        for meant in (*selection.defaulted, *selection.inputs):
            if meant not in given and _looks_like(str(name), meant) and not self._knows(name):
                raise ValueError(
                    f"No node takes the input {name!r}. Did you mean {meant!r}? "
                    "Correct it, or leave it out."
                )

    def _knows(self, name: str) -> bool:
        nodes = self._graph.nodes
        return name in nodes or any(n.source == name for each in nodes.values() for n in each.needs)


def _listed(argument: str, options: dict[str, Any]) -> tuple[str, ...]:
    return distinct_names(argument, options.pop(argument)) if argument in options else ()


def _check_options(options: Collection[str], prepare: Callable[..., PreparedPlan]) -> None:
    known = [*inspect.signature(prepare).parameters, "inputs", "overrides"]
    for name in options:
        if name not in known:
            way_out = did_you_mean(name, known) or f" An input goes in inputs={{{name!r}: ...}}."
            raise TypeError(f"{name!r} is no option of Driver.prepare.{way_out}")


def _looks_like(name: str, meant: str) -> bool:
    """Stricter than `did_you_mean`, as this refuses a call: `date` is no slip for `rate`."""
    import difflib

    name, meant = name.casefold(), meant.casefold()
    is_shuffled = sorted(name) == sorted(meant)
    return is_shuffled or bool(difflib.get_close_matches(name, [meant], cutoff=0.8))
