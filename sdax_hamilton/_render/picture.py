"""What a drawing shows: boxes and arrows, with nothing yet of how they look."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from sdax_hamilton._graph.caching import caching_of
from sdax_hamilton._graph.levels import FanOut, Level, Nesting
from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.order import dependency_order
from sdax_hamilton._graph.release_order import ReleaseOrder
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._policy import Policy
from sdax_hamilton._render.frames import Frame, Frames, frames_around
from sdax_hamilton._render.style import duration
from sdax_hamilton._types import type_name
from sdax_hamilton._wording import counted

Kind = Literal[
    "input", "config", "override", "borrowed", "node", "resource", "shutdown", "group", "joint"
]
Link = Literal["data", "borrow", "ownership", "release order"]
Key = tuple[str, str]
"""What the box is of (`value`, `shutdown`, `joint` or `group`), and that thing's name."""


@dataclass(frozen=True, slots=True)
class Box:
    kind: Kind
    title: str
    subtitle: str = ""
    notes: tuple[str, ...] = ()
    is_output: bool = False
    inside: Nesting = ()
    nodes: tuple[str, ...] = ()
    """The computed nodes whose state it shows."""
    names: tuple[str, ...] = ()
    """What a click on it, or a search, can choose: nodes, or given values such as inputs."""
    frames: Frames = ()
    folds: Frames = ()
    """The frame that it stands for, if it is a folded one."""
    is_cached: bool = False


@dataclass(slots=True)
class Picture:
    boxes: dict[Key, Box] = field(default_factory=dict)
    arrows: list[tuple[Key, Key, Link]] = field(default_factory=list)
    remark: str = ""
    undrawn: list[tuple[Key, Key, Link]] = field(default_factory=list)
    """Arrows so long that a note in a box stands for each."""

    def flow(self) -> list[tuple[Key, Key]]:
        """What leads to what: by data, or where the picture shows no data, by release order."""
        every = self.arrows + self.undrawn
        data = [(tail, head) for tail, head, link in every if link != "release order"]
        return data or [(tail, head) for tail, head, _ in every]

    def ranks(self) -> dict[Key, int]:
        """About how far along the flow each box is drawn."""
        is_cleanup = all(link == "release order" for _, _, link in self.arrows)
        flow = [arrow for arrow in self.arrows if is_cleanup or arrow[2] != "release order"]
        ranks = dict.fromkeys(self.boxes, 0)
        for tail, head, link in flow:
            ranks[head] = max(ranks[head], ranks[tail] + (link != "ownership"))
        # What needs nothing is drawn just before its first use.
        first_use: dict[Key, int] = {}
        for tail, head, link in flow:
            if ranks[tail] == 0 and link != "ownership":
                first_use[tail] = min(first_use.get(tail, ranks[head]), ranks[head])
        ranks.update((key, rank - 1) for key, rank in first_use.items())
        # A shutdown is beside its resource, and a joint by the releases that meet in it.
        for tail, head, link in self.arrows:
            if link == "ownership" or (head[0] == "joint" and not is_cleanup):
                ranks[head] = ranks[tail]
        return ranks


def data_picture(selection: Selection) -> Picture:
    """Every value, where it flows, and the shutdowns."""
    picture = Picture()
    outputs = set(selection.outputs)
    shutdowns = Counter(shutdown_name(node) for node in selection.nodes.values() if node.cleanup)
    for name in selection.consumers:
        picture.boxes["value", name] = given_box(selection, name, name in outputs)
    for name, node in selection.nodes.items():
        box = picture.boxes["value", name] = node_box(selection, node, name in outputs)
        for need in node.needs:
            lent = need.source in selection.borrowed
            borrows = lent or (need.source == node.projects and need.source in selection.owners)
            link: Link = "borrow" if borrows else "data"
            picture.arrows.append((("value", need.source), ("value", name), link))
        if node.cleanup:
            title = shutdown_name(node)
            picture.boxes["shutdown", name] = Box(
                "shutdown",
                title,
                f"of {name}" if shutdowns[title] > 1 else "",
                policy_notes(node.cleanup.policy),
                names=(name,),
                frames=box.frames,
            )
            picture.arrows.append((("value", name), ("shutdown", name), "ownership"))
    _add_release_order(picture, selection, "shutdown")
    return picture


def cleanup_picture(selection: Selection) -> Picture:
    """Only the resources, and the order of their release."""
    picture = Picture()
    for name, node in selection.nodes.items():
        if node.cleanup:
            notes = (f"↳ {shutdown_name(node)}", *policy_notes(node.cleanup.policy))
            picture.boxes["value", name] = replace(node_box(selection, node, False), notes=notes)
    _add_release_order(picture, selection, "value")
    if not picture.boxes:
        picture.remark = "No resources, so nothing to release."
    return picture


def shutdown_name(node: Node) -> str:
    """What releases the resource."""
    function = node.cleanup and node.cleanup.shutdown
    if function is None:
        return "context exit"
    return getattr(function, "__name__", type(function).__name__)


def given_box(selection: Selection, name: str, is_output: bool) -> Box:
    """The box of an input, a config key, an override or a borrowed value."""
    kind: Kind = "input"
    if name in selection.config:
        kind = "config"
    elif name in selection.overrides:
        kind = "override"
    elif name in selection.borrowed:
        kind = "borrowed"
    maker = selection.overrides.get(name) or selection.borrowed.get(name)
    hints = [maker.type] if maker else [hint for _, hint in selection.consumers[name]]
    types = ", ".join(dict.fromkeys(map(type_name, hints)))
    notes = ("has a default",) if name in selection.defaulted else ()
    return Box(
        kind, name, types, notes, is_output, names=(name,), frames=(Frame("given", f"({kind})"),)
    )


def node_box(selection: Selection, node: Node, is_output: bool) -> Box:
    """The box of a node that the plan computes."""
    notes = policy_notes(node.policy)
    if node.role not in ("function", "generated"):
        notes = (node.role, *notes)
    if any(need.collects for need in node.needs):
        notes = ("collects the items", *notes)
    is_cached = caching_of(node, selection) is not None
    if is_cached:
        notes = ("kept in the cache", *notes)
    return Box(
        "resource" if node.cleanup else "node",
        node.name,
        type_name(node.type),
        notes,
        is_output,
        inside=selection.nesting.get(node.name, ()),
        nodes=(node.name,),
        names=(node.name,),
        frames=frames_around(selection, node.name),
        is_cached=is_cached,
    )


def policy_notes(policy: Policy) -> tuple[str, ...]:
    """A few words for each thing that the policy sets."""
    terms = [
        policy.timeout and f"timeout {duration(policy.timeout)}",
        policy.retries and f"up to {counted(policy.retries + 1, 'attempt')}",
        policy.concurrency and f"{policy.concurrency:,} at a time",
        policy.rate and f"{policy.rate:g} a second",
        policy.limit and "shares a Limit",
        policy.executor and f"on {policy.executor}",
    ]
    return tuple(term for term in terms if isinstance(term, str))


def _add_release_order(picture: Picture, selection: Selection, of: str) -> None:
    """Join the boxes. A joint that several releases lead to stays, to keep the arrows few."""
    order = _release_order(selection)
    keys: dict[int, Key] = {}
    for point in reversed(range(len(order.resource_at))):
        name, above = order.resource_at[point], order.above[point]
        earlier = list(dict.fromkeys(keys[each] for each in above))
        if name is None and len(earlier) == 1:
            keys[point] = earlier[0]
            continue
        key = keys[point] = ("joint", str(point)) if name is None else (of, name)
        if name is None:
            picture.boxes[key] = Box("joint", "", frames=picture.boxes[earlier[0]].frames)
        picture.arrows.extend((each, key, "release order") for each in earlier)


def _release_order(selection: Selection) -> ReleaseOrder:
    """One order over all levels. An item's resources are gone before its collector starts."""
    nodes = selection.nodes
    fan_outs = {fan_out.source.name: fan_out for fan_out in _fan_outs(selection.top)}

    def uses(name: str) -> list[str]:
        used = []
        for need in nodes[name].needs:
            if need.collects:
                fan_out = fan_outs[selection.nesting[need.source][-1]]
                used += [fan_out.source.name, *fan_out.shares]
            else:
                used.append(need.source)
        return [each for each in used if each in nodes]

    resources = [name for name, node in nodes.items() if node.cleanup]
    return ReleaseOrder(dependency_order(resources, uses), set(resources))


def _fan_outs(level: Level) -> Iterator[FanOut]:
    for unit in level.units.values():
        if isinstance(unit, FanOut):
            yield unit
            yield from _fan_outs(unit.body)
