"""Tells where an interrupt may be raised.

A signal handler runs between any two lines of the main thread. An exception from it is harmless in
a node, where it is one more way to fail, and it is the only way to end a node that blocks. In our
own code or in asyncio's it would leave a run half changed, and in a release it would leak the
resource. So the functions that call users' code carry a marker, and a handler looks at the stack.
"""

from collections.abc import Callable, Iterator
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any, TypeVar

from sdax_hamilton._frames import is_ours
from sdax_hamilton._runtime.libraries.stdlib import is_loop_callback

F = TypeVar("F", bound=Callable[..., Any])

_is_interruptible: dict[CodeType, bool] = {}


def calls_user_code(function: F) -> F:
    """Mark a function: whatever it calls outside this package is a user's function."""
    _is_interruptible[function.__code__] = True
    return function


def never_interrupted(function: F) -> F:
    """Mark a function: all that runs beneath it, even a user's function, must run to its end."""
    _is_interruptible[function.__code__] = False
    return function


def is_in_a_node(frame: FrameType) -> bool | None:
    """Whether a frame that is not ours belongs to a node. `None` if we did not call it at all."""
    markers = [
        _is_interruptible.get(each.f_code)
        for each in takewhile(lambda each: not is_loop_callback(each), outward_from(frame))
        # Our wrappers for Hamilton's decorators only pass a node's call on.
        if is_ours(each) and "._hamilton." not in each.f_globals["__name__"]
    ]
    return markers[0] is True and False not in markers if markers else None


def outward_from(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and its callers."""
    while frame:
        yield frame
        frame = frame.f_back
