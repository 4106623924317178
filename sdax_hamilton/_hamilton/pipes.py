"""The steps of `pipe_input`, `pipe_output` and `mutate`: each is a call of a user's function."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from hamilton.function_modifiers import pipe_input, pipe_output, source, value
from hamilton.function_modifiers.macros import Applicable
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._graph.model import Function
from sdax_hamilton._hamilton.bindings import rebind
from sdax_hamilton._hamilton.drafts import Draft
from sdax_hamilton._hamilton.signatures import layers
from sdax_hamilton._hamilton.stand_ins import StandIn, UserCall

PIPES = (pipe_input, pipe_output)


class Pipe:
    """Lets Hamilton name and chain the steps, and binds their arguments itself.

    Hamilton loses one of two parameters that share a source.
    """

    def __init__(
        self, decorator: Any, config: dict[str, Any], call_of: Callable[[Function], UserCall]
    ) -> None:
        self._call_of = call_of
        self._steps: dict[str, Applicable] = {}
        self.decorator = copy.copy(decorator)
        self.decorator.transforms = tuple(
            self._link(step) for step in _current(decorator.transforms) if step.resolves(config)
        )

    def draft(self, node: HamiltonNode) -> Draft | None:
        """The draft of a node that the decorator made, if it is one of the steps."""
        step = self._steps.get(node.documentation)
        if step is None:
            return None
        call = self._call_of(step.fn)
        assert call.signature is not None
        (previous,) = node.input_types
        sources, literals = step.bind_function_args(previous)
        bindings = {name: source(fed_by) for name, fed_by in sources.items()}
        bindings.update({name: value(literal) for name, literal in literals.items()})
        behind = {each.name: [each] for each in call.signature.parameters}
        sources = {name: sources.get(name, name) for name in behind if name not in literals}

        def bound(**needs: Any) -> Any:
            given = {name: needs[fed_by] for name, fed_by in sources.items() if fed_by in needs}
            return call(**given, **literals)

        made = node.copy_with(
            callabl=StandIn(bound, bound, call.is_async),
            input_types=rebind(node.name, behind, bindings),
            doc_string=step.fn.__doc__ or "",
        )
        projects = isinstance(self.decorator, pipe_output)
        return Draft(
            made,
            step.fn,
            call,
            "function",
            projects,
            names={call.use: made.name},
            bindings=bindings,
        )

    def _link(self, step: Applicable) -> Applicable:
        """The step with only its first parameter, and a docstring by which to know its nodes."""
        call = self._call_of(step.fn)
        assert call.signature is not None
        link = copy.copy(step)
        link.args, link.kwargs = (), {}
        link.fn = StandIn(step.fn, call, is_async=False)
        link.fn.declare(call.signature._replace(parameters=call.signature.parameters[:1]))
        link.fn.__doc__ = f"sdax_hamilton step {len(self._steps)}"
        self._steps[link.fn.__doc__] = step
        return link


def _current(steps: Iterable[Applicable]) -> list[Applicable]:
    """A cell with `@mutate` that is run again adds its step again: keep only the newest."""
    kept: list[Applicable] = []
    for step in steps:
        stale = [index for index, old in enumerate(kept) if _rewrites(step, old)]
        if stale:
            kept[stale[0]] = step
        else:
            kept.append(step)
    return kept


def _rewrites(new: Applicable, old: Applicable) -> bool:
    if new.target_fn is None or old.target_fn is None or new.fn.__name__ != old.fn.__name__:
        return False
    now, then = ([*layers(step.fn)][-1].__code__ for step in (new, old))
    # One file may hold several mutators of the same name, such as `_`.
    side_by_side = now.co_filename == then.co_filename and now.co_firstlineno != then.co_firstlineno
    return now is not then and not side_by_side
