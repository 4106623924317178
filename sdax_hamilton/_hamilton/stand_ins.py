"""What Hamilton's decorators are given in place of the user's function.

Decorators write on the function that they get, and bury it in closures. We must leave the function
unchanged, and must still reach its call: to send it to a thread, or to record a resource before a
wrapper can lose it. So a decorated node calls

    the decorators' wrappers -> StandIn -> UserCall -> the user's function

The `StandIn` looks like the function, and takes whatever is written on it. The `UserCall` is where
the runtime puts a substitute for the function, for the length of one call. The substitute travels
in a context variable, because the wrappers in between pass on only the arguments that they know.
"""

import functools
import inspect
import sys
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any

from sdax_hamilton._graph.model import Function
from sdax_hamilton._hamilton.function_uses import FunctionUse
from sdax_hamilton._hamilton.replay import coroutine_or_result, suspending
from sdax_hamilton._hamilton.signatures import REQUIRED, Kind, Signature

_SUBSTITUTE: ContextVar[tuple["UserCall", Function] | None] = ContextVar(
    "sdax_hamilton_substitute", default=None
)


class UserCall:
    """The user's own call, at the bottom of a node's wrappers, where the runtime can replace it."""

    def __init__(self, function: Function, use: FunctionUse, signature: Signature | None) -> None:
        self.function = function
        self.use = use
        self.signature = signature
        self.is_async = use.kind in (Kind.COROUTINE, Kind.ASYNC_CONTEXT)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        substitute = _SUBSTITUTE.get()
        if substitute and substitute[0] is self:
            if args:
                kwargs = inspect.signature(self.function).bind(*args, **kwargs).arguments
            return substitute[1](**kwargs)
        if self.use.acquires:
            raise self._untracked("from another node or thread")
        return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.use.acquires:
            raise self._untracked("in another process")
        return functools.partial, (self.function,)

    def decorate(self, wrappers: Function, inner: Function, inner_is_async: bool) -> Function:
        """`Node.decorate`, for a node whose `wrappers` end in this call."""
        if self.use.acquires:
            inner = self._at_most_once(inner)
        elif inner is self.function:
            return wrappers
        if inner_is_async and not self.is_async:
            return lambda **needs: suspending(
                functools.partial(self._call_wrappers, wrappers, needs), inner
            )
        return lambda **needs: self._call_wrappers(wrappers, needs, inner)

    def _call_wrappers(self, wrappers: Function, needs: dict[str, Any], inner: Function) -> Any:
        token = _SUBSTITUTE.set((self, inner))
        try:
            result = wrappers(**needs)
        finally:
            _SUBSTITUTE.reset(token)
        return self._await_wrappers(result, inner) if inspect.iscoroutine(result) else result

    async def _await_wrappers(self, coroutine: Coroutine[Any, Any, Any], inner: Function) -> Any:
        token = _SUBSTITUTE.set((self, inner))
        try:
            return await coroutine
        finally:
            _SUBSTITUTE.reset(token)

    def _at_most_once(self, inner: Function) -> Function:
        unused = [inner]

        def acquire(**kwargs: Any) -> Any:
            if not unused:
                raise self._untracked("twice for one node")
            return unused.pop()(**kwargs)

        return acquire

    def _untracked(self, how: str) -> RuntimeError:
        return RuntimeError(
            f"A decorator called {self.function.__name__!r} {how}, so what it acquires could not "
            "be released. Acquire the resource in a function without that decorator."
        )


def _sync() -> None: ...


async def _async() -> None: ...


class StandIn:
    """Looks like `model`, and calls `target`. Decorators may rename it or write on it.

    It is no real function because an async one must be able to give a plain result: see `replay`.
    """

    __slots__ = ("__dict__", "__weakref__", "is_async", "target")
    __name__: str

    def __init__(self, model: Function, target: Function, is_async: bool) -> None:
        self.target = target
        self.is_async = is_async
        self.__name__ = "call"
        functools.update_wrapper(self, model)
        code = getattr(model, "__code__", _sync.__code__)
        if bool(code.co_flags & inspect.CO_COROUTINE) != is_async:
            code = (_async if is_async else _sync).__code__
        # With these, `inspect` takes it for a function, and reads the code's flags.
        vars(self).update(
            __code__=code,
            __defaults__=getattr(model, "__defaults__", None),
            __kwdefaults__=getattr(model, "__kwdefaults__", None),
            __globals__=getattr(model, "__globals__", {}),
        )
        vars(self).setdefault("__annotations__", {})
        if self.__module__ not in sys.modules:  # Hamilton looks the module up.
            self.__module__ = __name__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.is_async:
            return coroutine_or_result(functools.partial(self.target, *args, **kwargs))
        return self.target(*args, **kwargs)

    def __copy__(self, memo: object = None) -> "StandIn":
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> Any:
        """Only the call is pickled, as for a Spark UDF: not the module's globals, nor our graph."""
        call = functools.partial(self.target)
        vars(call).update(__name__=self.__name__, __qualname__=vars(self).get("__qualname__", ""))
        return call.__reduce__()

    def declare(self, signature: Signature) -> "StandIn":
        """Show resolved annotations, with the type of the value once it is awaited or entered."""
        hints = {parameter.name: parameter.hint for parameter in signature.parameters}
        hints["return"] = signature.returns
        vars(self).update(
            __annotations__=hints,
            __annotate__=lambda format: dict(hints),
            __signature__=_as_inspected(signature),
        )
        return self


def _as_inspected(signature: Signature) -> inspect.Signature:
    parameters = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    defaults_began = False
    for each in signature.parameters:
        if each.default is not REQUIRED:
            defaults_began = True
        elif defaults_began:
            kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(
            inspect.Parameter(each.name, kind, default=each.default, annotation=each.hint)
        )
    return inspect.Signature(parameters, return_annotation=signature.returns)
