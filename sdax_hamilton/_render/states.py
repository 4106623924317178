"""The one state that a view shows for a node or a resource, so that all views agree."""

from collections.abc import Mapping
from typing import NamedTuple

from sdax_hamilton._history import History, Items, ResourceHistory, Track, Verdict
from sdax_hamilton._render.style import duration
from sdax_hamilton._wording import counted

SLOW = 1.0
"""Seconds after which a call or a release says for how long it has gone on."""

_RELEASED: dict[Verdict, tuple[str, str]] = {
    "success": ("released", "released as a success"),
    "aborted": ("released on abort", "released on abort"),
    "failed": ("released on failure", "released on failure"),
}


class Shown(NamedTuple):
    state: str
    """A key of `style.STATES`."""
    words: str


def state_of(history: History, name: str, now: float) -> Shown:
    """For a node's box. A resource shows its own state, unless the trouble was in acquiring it."""
    node, resource = history.nodes[name], history.resources.get(name)
    state = node.state
    is_about_the_call = state in ("queued", "backing off") or (
        state == "failed" and not (resource and resource.failed)
    )
    if node.reused and not (node.attempts or node.hits or (resource and resource.has_value)):
        return Shown("fresh", "kept")
    if resource and not is_about_the_call:
        return resource_state(history, name, now)
    if (items := history.fan_outs.get(name)) and items.started:
        is_flawed = state == "done" and items.failed
        return Shown("partly done" if is_flawed else state, items_words(items, state))
    if state == "done" and node.hits and not node.misses:
        return Shown("cached", counted(node.hits, "hit") if node.fan_out else "cached")
    if node.fan_out and (node.attempts or node.succeeded):
        counts = {each: node.count(each) for each in ("running", "queued", "backing off")}
        words = tally({"done": node.succeeded, **counts, "failed": node.failed})
        return Shown("partly done" if state == "done" and node.failed else state, words or state)
    return Shown(state, state + so_far(node, now))


def resource_state(history: History, name: str, now: float) -> Shown:
    """For a resource's row. It says whether it was released as a success."""
    resource = history.resources[name]
    state = resource.state
    released = Shown(*_RELEASED[resource.verdict or "failed"])
    if resource.calls.fan_out and (words := _items_of_resource(resource)):
        if state != "released":
            return Shown(state, words)
        return Shown("partly done" if len(resource.verdicts) > 1 else released.state, words)
    if state == "released":
        return released
    if state == "pending" and history.phase in ("closing", "closed"):
        return Shown(state, "never acquired")
    if state == "held" and not resource.has_value:
        return Shown("pending", "not acquired; its shutdown is due")
    track = {"releasing": resource, "acquiring": resource.calls}.get(state)
    return Shown(state, state + (so_far(track, now) if track else ""))


def items_words(items: Items, source_state: str) -> str:
    """A fan-out's progress. It names no total that the source has not shown to be one."""
    flying = items.started - items.ended
    counts = {"in flight": flying, "failed": items.failed, "cancelled": items.cancelled}
    terms = [f"{items.ended:,} of {counted(items.started, 'item')} ended", tally(counts)]
    if items.tolerated:
        some = "" if items.tolerated == items.failed else f"{items.tolerated:,} "
        terms.append(f"{some}tolerated by a collector")
    if items.total is None and source_state == "running":
        terms.append("the source has not finished")
    elif items.total is None:
        terms[0] = f"cut short after {counted(items.started, 'item')}"
    return " · ".join(filter(None, terms))


def tally(counts: Mapping[str, int]) -> str:
    """`2 running · 3 queued`, without what there is none of."""
    return " · ".join(f"{number:,} {what}" for what, number in counts.items() if number)


def so_far(track: Track, now: float) -> str:
    """` for 3 s` if the track has long been at what it is doing, and otherwise nothing."""
    last = track.spans[-1] if track.spans else None
    slow = last and last.end is None and now - last.start >= SLOW
    return f" for {duration(now - last.start)}" if last and slow else ""


def _items_of_resource(resource: ResourceHistory) -> str:
    return tally(
        {
            "held": resource.count("held"),
            "releasing": resource.count("releasing"),
            **{words: resource.verdicts[verdict] for verdict, (_, words) in _RELEASED.items()},
            "not released": resource.failed,
        }
    )
