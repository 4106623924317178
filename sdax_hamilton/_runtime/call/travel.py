"""The layers that put tickets in place of large values, and see that none is left behind.

Only a plan whose Driver has executors imports this. `routes` says which values are concerned.
"""

import asyncio
import contextlib
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from sdax_hamilton._runtime.call import pickling
from sdax_hamilton._runtime.call.failing import is_our_cancellation
from sdax_hamilton._runtime.call.parcels import Parcel
from sdax_hamilton._runtime.call.routes import Routes, Share
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.call.tickets import DaskTicket, FileTicket, Ticket
from sdax_hamilton._runtime.libraries import dask_
from sdax_hamilton._runtime.libraries.sdax_ import Again
from sdax_hamilton._runtime.run import termination
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._types import Check


class TravelLayers:
    """Those of one plan."""

    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self._sources = {share.source for shares in routes.shares.values() for share in shares}

    def admit_tickets(self, step: Step) -> None:
        """A result stays on its worker only if it has passed these same checks there."""
        stays = self.routes.stays
        if step.check and step.node.name in stays:
            step.check = _or_ticket(step.check)
        if self._takes_tickets(step):
            step.argument_checks = tuple((at, _or_ticket(c)) for at, c in step.argument_checks)
            step.real_value = _real_value

    def tidy_up(self, step: Step) -> Around | None:
        """It goes above the retries, so that it sees only a node's last failure."""
        if step.node.name in self._sources:
            return _release_shares
        return _fetch_inputs_of_failure if self._takes_tickets(step) else None

    def use_tickets(self, step: Step) -> Around | None:
        """It goes last, so that checks, hooks and the cache see a shared value itself."""
        name = step.node.name
        shares = [(step.keywords.index(s.name), s) for s in self.routes.shares.get(name, ())]
        if not (shares or name in self.routes.stays):
            return None
        executor = self.routes.executors[name]

        async def call(_step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
            arguments = list(arguments)
            for at, share in shares:
                if type(arguments[at]) is DaskTicket:
                    arguments[at].readers = "items"
                else:
                    home = run.lineage()[len(run.item) - share.depth].part(_Tickets)
                    arguments[at] = home.ticket_for(share, executor, arguments[at]) or arguments[at]
            value = await inner(run, arguments)
            if type(value) is DaskTicket:
                run.root.part(_Tickets).results.add(value)
            return value

        return call

    def _takes_tickets(self, step: Step) -> bool:
        return not self.routes.stays.keys().isdisjoint(step.keywords)


class _Shared:
    """What the items of one pass over a source have sent."""

    def __init__(self) -> None:
        self.latest: dict[tuple[str, Executor], tuple[bytes | None, Ticket | None]] = {}
        self.tickets: WeakSet[Ticket] = WeakSet()


class _Tickets(Part):
    """A ticket is released when its last reader drops it, unless a traceback keeps it alive."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.results: WeakSet[DaskTicket] = WeakSet()
        self.shared: dict[str, _Shared] = {}
        """By source."""

    def ticket_for(self, share: Share, executor: Executor, value: object) -> Ticket | None:
        """`None` if the value is to go with the call."""
        shared = self.shared.get(share.source) or self.shared.setdefault(share.source, _Shared())
        key = share.name, executor
        digest, ticket = shared.latest.get(key, (None, None))
        if key in shared.latest and not (ticket and share.may_change):
            return ticket
        shared.latest[key] = None, None
        # If it cannot be pickled, the call says so. If the disk is full, the call carries it.
        with contextlib.suppress(Exception):
            parcel = pickling.pack(value)
            if parcel.is_large():
                if share.may_change:
                    parcel.stamp()
                if ticket is None or parcel.digest != digest:
                    ticket = self._send(parcel, share.name, executor)
                    shared.tickets.add(ticket)
                shared.latest[key] = parcel.digest, ticket
        return shared.latest[key][1]

    def _send(self, parcel: Parcel, name: str, executor: Executor) -> Ticket:
        if dask_.is_dasks(executor):
            parcel.seal()
            return DaskTicket(dask_.put(executor, name, parcel), name, None, "items")
        if isinstance(root := self.run.root, PlanRun):
            termination.protect(root)
        return FileTicket(parcel)

    def on_close(self) -> None:
        for ticket in self.results:
            ticket.release()


async def _release_shares(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    try:
        return await inner(run, arguments)
    finally:
        if shared := run.part(_Tickets).shared.pop(step.node.name, None):
            for ticket in shared.tickets:
                ticket.release()


async def _fetch_inputs_of_failure(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    try:
        return await inner(run, arguments)
    except BaseException as error:
        if not (isinstance(error, Again) or is_our_cancellation(run, error)):
            # Whatever ends the fetching, the node's own failure is the one to report.
            with contextlib.suppress(asyncio.CancelledError):
                for argument in arguments:
                    for each in argument if type(argument) is list else [argument]:
                        await _fetch(each)
        raise


async def _fetch(ticket: object) -> None:
    if type(ticket) is DaskTicket and ticket.fetched is None:
        with contextlib.suppress(Exception):
            parcel = await asyncio.wrap_future(dask_.fetch(ticket.future))
            ticket.fetched = ticket.fetched or [parcel.copy_out()]


def _real_value(value: Any) -> Any:
    if type(value) is list and DaskTicket in map(type, value):
        return list(map(_real_value, value))
    return value.fetched[0] if type(value) is DaskTicket and value.fetched else value


def _or_ticket(check: Check) -> Check:
    return replace(check, fits=lambda value: type(value) is DaskTicket or check.fits(value))
