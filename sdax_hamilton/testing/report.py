"""What a drill found, and what it did not test."""

from dataclasses import dataclass
from typing import Literal

from sdax_hamilton._plain_text import for_any_stream
from sdax_hamilton._render.drill import report_html, report_text

Fault = Literal["failure", "cancellation", "success"]
Problem = Literal[
    "raised", "hung", "left behind", "failed before the fault", "failed", "never reached"
]


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that went wrong under one fault."""

    problem: Problem
    """What kind of thing went wrong. The manual's page on the drill explains each."""
    node: str | None
    """The resource, or the node at fault; `None` for a leftover whose maker cannot be told."""
    shutdown: str | None
    """The shutdown's name, if it was that which raised or hung."""
    fault: Fault
    """`success` for the run that `commit=True` adds."""
    at: str | None
    """The node that the fault was injected in; `None` for after every node had finished."""
    exception: BaseException
    """What was raised, or else one that says what is wrong."""
    place: str | None = None
    """The line of your code to look at, as in `shop.py:12`."""


@dataclass(frozen=True, slots=True, repr=False)
class CleanupReport:
    """What a drill found. It shows as a table in a notebook, and is true if `ok`."""

    findings: tuple[Finding, ...]
    runs: int
    never_ran: tuple[str, ...] = ()
    """The nodes whose own code no run called."""
    untested: tuple[str, ...] = ()
    """In words, all that the drill did not test."""

    @property
    def ok(self) -> bool:
        """Whether there are no findings."""
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return report_text(self)

    def __str__(self) -> str:
        return for_any_stream(repr(self))

    def _repr_html_(self) -> str:
        return report_html(self)
