"""Takes a decorated function through Hamilton's stages, in the order of its `resolve_nodes`.

That function is not called, because it logs each error, and because between two stages we must see
where the user's call went. Every stage is Hamilton's own, or the user's.
"""

import copy
import functools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from hamilton import function_modifiers as modifiers
from hamilton import settings
from hamilton.function_modifiers import base
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._graph.model import Function, Node
from sdax_hamilton._hamilton import subdags
from sdax_hamilton._hamilton.bindings import BoundInput, behind_does, parameterized
from sdax_hamilton._hamilton.discovery import Sources
from sdax_hamilton._hamilton.drafts import Draft, finish, generated
from sdax_hamilton._hamilton.function_uses import Build
from sdax_hamilton._hamilton.pipes import PIPES, Pipe
from sdax_hamilton._hamilton.plugins import check_adapter_literals, mark_alternatives
from sdax_hamilton._hamilton.probe import match_drafts
from sdax_hamilton._hamilton.refusals import refusing
from sdax_hamilton._hamilton.signatures import CONTEXTS, kind_of, layers
from sdax_hamilton._hamilton.stand_ins import StandIn, UserCall


def expand(function: Function, build: Build) -> list[Node]:
    """The nodes of a decorated function."""
    return [finish(draft) for draft in _Expansion(function, build).run()]


class _Expansion:
    """One use of one function."""

    def __init__(self, function: Function, build: Build) -> None:
        self._function = function
        self._build = build
        self._config = build.config
        self._signature_error: TypeError | None = None
        self._make_stand_in(function)

    def run(self) -> list[Draft]:
        with refusing(f"The decorators of {self._function.__name__!r}"):
            stages = self._stages()
            if not self._resolve(stages["resolve"]):
                return []
            (creator,) = stages["generate"]
            drafts = self._create(creator)
            for injector in stages["inject"]:
                drafts = self._transform(injector, drafts)
            for expander in stages["expand"]:
                drafts = self._expand(expander, drafts)
            for transformer in (*stages["transform"], *stages["decorate_nodes"]):
                if not isinstance(transformer, base.DefaultNodeDecorator):
                    drafts = self._transform(_with_behavior(transformer), drafts)
        use = self._call.use
        return [replace(d, names={**d.names, use: d.node.name}) for d in drafts]

    def _make_stand_in(self, function: Function) -> None:
        """A bad signature is raised only later, since config may yet turn the function off."""
        try:
            signature, self._signature_error = self._build.reader.read(function), None
        except TypeError as fault:
            signature, self._signature_error = None, fault
        kind = signature.kind if signature else kind_of(function)
        self._call = UserCall(function, self._build.add_use(self._function, kind), signature)
        self._stand_in: Any = StandIn(function, self._call, self._call.is_async)
        if signature:
            self._stand_in.declare(signature)

    def _stages(self) -> dict[str, list[Any]]:
        config = {settings.ENABLE_POWER_USER_MODE: False, **self._config}
        stages: dict[str, list[Any]] = base.get_node_decorators(self._stand_in, config)
        for stage in stages.values():
            for decorator in stage:
                subdags.claim_inner_functions(decorator, self._build.sources)
        return stages

    def _resolve(self, resolvers: list[Any]) -> bool:
        for resolver in resolvers:
            chosen = resolver.resolve(self._stand_in, config=self._config_for(resolver))
            if chosen is None:
                return False
            if any(layer is self._stand_in for layer in layers(chosen)):
                self._stand_in = chosen
            else:
                self._make_stand_in(chosen)
        return True

    def _create(self, creator: Any) -> list[Draft]:
        if self._signature_error and type(creator).__module__.startswith("hamilton."):
            raise self._signature_error
        declared = self._call.signature
        if isinstance(creator, modifiers.does):
            creator = self._follow_does(creator)
        creator, inner = subdags.intercept(creator, self._expand_inner)
        with inner:
            nodes = list(creator.generate_nodes(self._stand_in, self._config_for(creator)))
        # Find the nodes that call the user's function. If the creator has wrapped the stand-in,
        # they are the final nodes that take exactly the function's parameters.
        own = [node for node in nodes if not inner.holds(node)]
        callers = [node for node in own if node.callable is self._stand_in] or [
            node
            for node in own
            if not node.tags.get(base.NodeTransformer.NON_FINAL_TAG)
            and (declared is None or _short_names(node) == {p.name for p in declared.parameters})
        ]
        calling, names = set(map(id, callers)), {node.name for node in nodes}
        drafts = [
            self._calling_draft(node, creator, declared)
            if id(node) in calling
            else inner.draft(node) or self._generated(node, names)
            for node in nodes
        ]
        return subdags.check_mounted_inputs(creator, drafts)

    def _follow_does(self, decorator: modifiers.does) -> modifiers.does:
        """With `does`, the call that is governed and recorded is that of the replacement."""
        replacement, use = decorator.replacing_function, self._call.use
        use.kind = kind_of(replacement)
        self._call = UserCall(replacement, use, None)
        decorator = copy.copy(decorator)
        decorator.replacing_function = StandIn(replacement, self._call, self._call.is_async)
        return decorator

    def _calling_draft(self, node: HamiltonNode, creator: Any, declared: Any) -> Draft:
        parameters = {each.name: each for each in declared.parameters} if declared else {}
        inputs = dict(node.input_types)
        for key, (hint, _) in node.input_types.items():
            each = parameters.get(key.rpartition(".")[2])
            if each and each.hint == hint:
                is_does = isinstance(creator, modifiers.does)
                also = behind_does(creator, each, node.name) if is_does else ()
                inputs[key] = BoundInput.of(each, *also)
        start = node.copy_with(callabl=StandIn(self._call, self._call, self._call.is_async))
        draft = Draft(start, self._function, self._call, "function")
        if isinstance(creator, modifiers.dataloader):
            draft = replace(draft, role="loader", suffix=".loader")
        elif isinstance(creator, modifiers.datasaver):
            draft = replace(draft, role="saver")
        return draft.continued_as(node.copy_with(input_types=inputs))

    def _expand(self, expander: Any, drafts: list[Draft]) -> list[Draft]:
        before = [draft.with_stand_in() for draft in drafts]
        nodes = self._apply(expander, [draft.node for draft in before])
        whole, names = before[0], {node.name for node in nodes}
        if bindings := _bindings_of(expander, whole.node.name):
            return [
                replace(whole, bindings=bindings[node.name]).continued_as(
                    parameterized(whole.node, node, bindings[node.name])
                )
                if node.name in bindings
                else self._generated(node, names)
                for node in nodes
            ]
        matches = match_drafts(before, nodes, functools.partial(self._apply, expander))
        return [
            old.continued_as(node) if old else self._generated(node, names)
            for node, old in zip(nodes, matches, strict=True)
        ]

    def _transform(self, decorator: Any, drafts: list[Draft]) -> list[Draft]:
        pipe = (
            Pipe(decorator, self._config, self._step_call) if isinstance(decorator, PIPES) else None
        )
        stage, inner = subdags.intercept(pipe.decorator if pipe else decorator, self._expand_inner)
        shown = [draft.with_stand_in() for draft in drafts]
        before = {draft.node.name: draft for draft in shown}
        with inner:
            nodes = self._apply(stage, [draft.node for draft in shown])
        if isinstance(stage, base.NodeInjector):
            matches = [before.get(node.name) for node in nodes]
        else:
            matches = match_drafts(shown, nodes, functools.partial(self._apply, stage))
        names = {node.name for node in nodes}
        made = []
        for node, old in zip(nodes, matches, strict=True):
            if old:
                made.append(old.renamed_as(node))
                continue
            new = inner.draft(node) or (pipe and pipe.draft(node)) or self._generated(node, names)
            # A new node that has taken an old one's name passes that one's value on.
            made.append(replace(new, projects=True) if node.name in before else new)
        return mark_alternatives(stage, before, made)

    def _apply(self, decorator: Any, nodes: list[HamiltonNode]) -> list[HamiltonNode]:
        shown = self._stand_in
        if isinstance(decorator, modifiers.pipe_output):
            # For an async function it adds a node that awaits its input, which is a plain value.
            shown = StandIn(shown, shown, is_async=False)
        made = list(
            _with_set_lookup(decorator).transform_dag(nodes, self._config_for(decorator), shown)
        )
        check_adapter_literals(decorator, made)
        return made

    def _generated(self, node: HamiltonNode, siblings: Collection[str]) -> Draft:
        for function in node.originating_functions or ():
            hidden = function is not self._stand_in and hasattr(function, "__name__")
            if hidden and (kind_of(function) in CONTEXTS or self._build.sources.claim(function)):
                raise ValueError(
                    f"A decorator of {self._function.__name__!r} builds the node {node.name!r} "
                    f"from {function.__name__!r} by itself, so that resource would never be "
                    "released. Mount it with @subdag, or pass it to the Driver."
                )
        return generated(node, self._function, siblings)

    def _step_call(self, function: Function) -> UserCall:
        signature = self._build.reader.read(function)
        return UserCall(function, self._build.add_use(function, signature.kind), signature)

    def _expand_inner(self, sources: Collection[object], config: dict[str, Any]) -> Iterator[Draft]:
        build = replace(self._build, sources=Sources(sources, self._build.sources), config=config)
        for function in build.sources.functions:
            yield from _Expansion(function, build).run()

    def _config_for(self, decorator: Any) -> dict[str, Any]:
        config = dict(base.filter_config(self._config, decorator))
        # These name their key in `require_config`, but Hamilton asks `required_config`.
        if isinstance(decorator, modifiers.dynamic_transform):
            config |= {k: self._config[k] for k in decorator.require_config() if k in self._config}
        return config


def _with_set_lookup(decorator: Any) -> Any:
    """Hamilton looks for each node in a list of targets, which is quadratic. Give it a set."""
    stock = base.NodeTransformer.compliment
    if isinstance(decorator, base.NodeTransformer) and decorator.compliment is stock:
        decorator = copy.copy(decorator)
        decorator.compliment = lambda nodes, targets: stock(nodes, set(targets))
    return decorator


def _short_names(node: HamiltonNode) -> set[str]:
    return {key.rpartition(".")[2] for key in node.input_types}


def _bindings_of(expander: Any, name: str) -> dict[str, dict[str, Any]]:
    """What one of Hamilton's own expanders binds, for each node that calls the function."""
    if isinstance(expander, modifiers.parameterize):
        unnamed = expander.PLACEHOLDER_PARAM_NAME
        return {name if k == unnamed else k: v for k, v in expander.parameterization.items()}
    if isinstance(expander, modifiers.parameterize_extract_columns):
        return {f"{name}__{i}": e.input_mapping for i, e in enumerate(expander.extract_config)}
    return {}


def _with_behavior(decorator: Any) -> Any:
    """A bare `@cache()` leaves no tag to tell that it was there, so spell its default out."""
    if isinstance(decorator, modifiers.cache):
        decorator = copy.copy(decorator)
        behavior = decorator.cache_tags.get(decorator.BEHAVIOR_KEY, "default")
        decorator.cache_tags = {decorator.BEHAVIOR_KEY: behavior.lower()}
    return decorator
