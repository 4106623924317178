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
from sdax_hamilton._hamilton.bindings import Input, behind_does, parameterized
from sdax_hamilton._hamilton.discovery import Sources
from sdax_hamilton._hamilton.drafts import Draft, finish, generated
from sdax_hamilton._hamilton.heirs import find_heirs
from sdax_hamilton._hamilton.pipes import PIPES, Pipe
from sdax_hamilton._hamilton.plugins import check_adapter_literals, mark_substitutes
from sdax_hamilton._hamilton.refusals import refusing
from sdax_hamilton._hamilton.signatures import CONTEXTS, SignatureReader, kind_of, layers
from sdax_hamilton._hamilton.sites import Site
from sdax_hamilton._hamilton.stand_ins import Call, StandIn


def expand(
    function: Function,
    config: dict[str, Any],
    given: Sources,
    reader: SignatureReader,
    sites: list[Site],
) -> list[Node]:
    """The nodes of a function. Adds each use of a function among them to `sites`."""
    return [finish(draft) for draft in _Expansion(function, config, given, reader, sites).run()]


class _Expansion:
    """One use of one function."""

    def __init__(
        self,
        function: Function,
        config: dict[str, Any],
        given: Sources,
        reader: SignatureReader,
        sites: list[Site],
    ) -> None:
        self._function = function
        self._config = config
        self._given = given
        self._reader = reader
        self._sites = sites
        self._fault: TypeError | None = None
        self._show(function)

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
                drafts = self._multiply(expander, drafts)
            for transformer in (*stages["transform"], *stages["decorate_nodes"]):
                if not isinstance(transformer, base.DefaultNodeDecorator):
                    drafts = self._transform(transformer, drafts)
        site = self._call.site
        return [replace(d, names={**d.names, site: d.node.name}) for d in drafts]

    def _show(self, function: Function) -> None:
        """Make the stand-in. A function that config turns off need not be well typed."""
        try:
            signature, self._fault = self._reader.read(function), None
        except TypeError as fault:
            signature, self._fault = None, fault
        kind = signature.kind if signature else kind_of(function)
        site = Site(self._function, kind, self._given.claim(self._function))
        self._sites.append(site)
        self._call = Call(function, site, signature)
        self._shown: Any = StandIn(function, self._call, self._call.is_async)
        if signature:
            self._shown.declare(signature)

    def _stages(self) -> dict[str, list[Any]]:
        config = {settings.ENABLE_POWER_USER_MODE: False, **self._config}
        stages: dict[str, list[Any]] = base.get_node_decorators(self._shown, config)
        for stage in stages.values():
            for decorator in stage:
                subdags.claim_inner_functions(decorator, self._given)
        return stages

    def _resolve(self, resolvers: list[Any]) -> bool:
        for resolver in resolvers:
            chosen = resolver.resolve(self._shown, config=self._config_for(resolver))
            if chosen is None:
                return False
            if any(layer is self._shown for layer in layers(chosen)):
                self._shown = chosen
            else:
                self._show(chosen)
        return True

    def _create(self, creator: Any) -> list[Draft]:
        if self._fault and type(creator).__module__.startswith("hamilton."):
            raise self._fault
        declared = self._call.signature
        if isinstance(creator, modifiers.does):
            creator = self._redirect(creator)
        creator, inner = subdags.open_up(creator, self._expand_inner)
        with inner:
            nodes = list(creator.generate_nodes(self._shown, self._config_for(creator)))
        own = [node for node in nodes if not inner.holds(node)]
        callers = [node for node in own if node.callable is self._shown] or [
            node
            for node in own
            if not node.tags.get(base.NodeTransformer.NON_FINAL_TAG)
            and (declared is None or _short_names(node) == {p.name for p in declared.parameters})
        ]
        calling, names = set(map(id, callers)), {node.name for node in nodes}
        drafts = [
            self._calling(node, creator, declared)
            if id(node) in calling
            else inner.draft(node) or self._generated(node, names)
            for node in nodes
        ]
        return subdags.check_mounted_inputs(creator, drafts)

    def _redirect(self, decorator: modifiers.does) -> modifiers.does:
        """With `does`, the call that is governed and recorded is that of the replacement."""
        replacement, site = decorator.replacing_function, self._call.site
        site.kind = kind_of(replacement)
        self._call = Call(replacement, site, None)
        decorator = copy.copy(decorator)
        decorator.replacing_function = StandIn(replacement, self._call, self._call.is_async)
        return decorator

    def _calling(self, node: HamiltonNode, creator: Any, declared: Any) -> Draft:
        parameters = {each.name: each for each in declared.parameters} if declared else {}
        inputs = dict(node.input_types)
        for key, (hint, _) in node.input_types.items():
            each = parameters.get(key.rpartition(".")[2])
            if each and each.hint == hint:
                is_does = isinstance(creator, modifiers.does)
                also = behind_does(creator, each, node.name) if is_does else ()
                inputs[key] = Input.of(each, *also)
        start = node.copy_with(callabl=StandIn(self._call, self._call, self._call.is_async))
        draft = Draft(start, self._function, self._call, "function")
        if isinstance(creator, modifiers.dataloader):
            draft = replace(draft, role="loader", suffix=".loader")
        elif isinstance(creator, modifiers.datasaver):
            draft = replace(draft, role="saver")
        return draft.continued_as(node.copy_with(input_types=inputs))

    def _multiply(self, expander: Any, drafts: list[Draft]) -> list[Draft]:
        before = [draft.shown() for draft in drafts]
        nodes = self._apply(expander, [draft.node for draft in before])
        whole, names = before[0], {node.name for node in nodes}
        if bindings := _bindings_of(expander, whole.node.name):
            return [
                whole.continued_as(parameterized(whole.node, node, bindings[node.name]))
                if node.name in bindings
                else self._generated(node, names)
                for node in nodes
            ]
        heirs = find_heirs(before, nodes, functools.partial(self._apply, expander))
        return [
            heir.continued_as(node) if heir else self._generated(node, names)
            for node, heir in zip(nodes, heirs, strict=True)
        ]

    def _transform(self, decorator: Any, drafts: list[Draft]) -> list[Draft]:
        pipe = Pipe(decorator, self._config, self._step) if isinstance(decorator, PIPES) else None
        stage, inner = subdags.open_up(pipe.decorator if pipe else decorator, self._expand_inner)
        shown = [draft.shown() for draft in drafts]
        before = {draft.node.name: draft for draft in shown}
        with inner:
            nodes = self._apply(stage, [draft.node for draft in shown])
        if isinstance(stage, base.NodeInjector):
            heirs = [before.get(node.name) for node in nodes]
        else:
            heirs = find_heirs(shown, nodes, functools.partial(self._apply, stage))
        names = {node.name for node in nodes}
        made = []
        for node, heir in zip(nodes, heirs, strict=True):
            if heir:
                made.append(heir.renamed_as(node))
                continue
            new = inner.draft(node) or (pipe and pipe.draft(node)) or self._generated(node, names)
            # One that has taken the place of a node passes that node's value on.
            made.append(replace(new, projects=True) if node.name in before else new)
        return mark_substitutes(stage, before, made)

    def _apply(self, decorator: Any, nodes: list[HamiltonNode]) -> list[HamiltonNode]:
        shown = self._shown
        if isinstance(decorator, modifiers.pipe_output):  # Its async form awaits a plain value.
            shown = StandIn(shown, shown, is_async=False)
        made = list(_linear(decorator).transform_dag(nodes, self._config_for(decorator), shown))
        check_adapter_literals(decorator, made)
        return made

    def _generated(self, node: HamiltonNode, siblings: Collection[str]) -> Draft:
        for function in node.originating_functions or ():
            hidden = function is not self._shown and hasattr(function, "__name__")
            if hidden and (kind_of(function) in CONTEXTS or self._given.claim(function)):
                raise ValueError(
                    f"A decorator of {self._function.__name__!r} builds the node {node.name!r} "
                    f"from {function.__name__!r} by itself, so that resource would never be "
                    "released. Mount it with @subdag, or pass it to the Driver."
                )
        return generated(node, self._function, siblings)

    def _step(self, function: Function) -> Call:
        signature = self._reader.read(function)
        site = Site(function, signature.kind, self._given.claim(function))
        self._sites.append(site)
        return Call(function, site, signature)

    def _expand_inner(self, sources: Collection[object], config: dict[str, Any]) -> Iterator[Draft]:
        given = Sources(sources, self._given)
        for function in given.functions:
            yield from _Expansion(function, config, given, self._reader, self._sites).run()

    def _config_for(self, decorator: Any) -> dict[str, Any]:
        return dict(base.filter_config(self._config, decorator))


def _linear(decorator: Any) -> Any:
    """A transformer that looks for each node in a set of its targets, where Hamilton has a list."""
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
