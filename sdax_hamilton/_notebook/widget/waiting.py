"""Why a node or a release has not gone ahead yet."""

from sdax_hamilton._history import History
from sdax_hamilton._notebook.widget.markup import names

_RETURNS: dict[str | None, str] = {
    "releasing": "its shutdown to return",
    "acquiring": "its function to return",
}


def waiting_for(history: History, name: str) -> str:
    """What has to happen before the node starts, or its resource is released. It may be nothing."""
    selection, resource = history.selection, history.resources.get(name)
    state = resource.state if resource else None
    if history.nodes[name].state == "waiting" and history.phase == "running":
        sources = (need.source for need in selection.nodes[name].needs)
        late = [
            s
            for s in sources
            if s in history.nodes and history.nodes[s].state not in ("done", "cached", "kept")
        ]
        return names(selection.nodes[source].label for source in late)
    if state != "held":
        return _RETURNS.get(state, "")
    order = selection.top.release
    if name not in order.point_of:
        return "its item to end"
    above = (order.resource_at[point] for point in sorted(order.with_all_above(name), reverse=True))
    ahead = [
        selection.nodes[other].label
        for other in above
        if other and other != name and history.resources[other].state in ("held", "releasing")
    ]
    if ahead:
        return "the release of " + names(ahead)
    if history.phase == "open":
        return "nothing: it can be released now"
    return "the run's nodes and borrowers to end"
