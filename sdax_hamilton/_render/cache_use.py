"""Words for what a run got from the cache, and why it did not get the rest."""

from collections.abc import Iterable

from sdax_hamilton._history import NodeHistory
from sdax_hamilton._render.style import duration
from sdax_hamilton._wording import counted

_WORTH_SAYING = 0.001


def hits_and_misses(nodes: Iterable[NodeHistory], about_hits: str = "") -> str:
    """`400 hits · 1 miss`; empty if the cache has not been asked."""
    counts = [(node.hits, sum(node.misses.values())) for node in nodes]
    hits, misses = sum(each for each, _ in counts), sum(each for _, each in counts)
    terms = [counted(hits, "hit") + about_hits] if hits else []
    terms += [f"{misses:,} miss{'es' * (misses > 1)}"] if misses else []
    return " · ".join(terms)


def reasons(node: NodeHistory) -> list[str]:
    """Why the node missed, the commonest reason first."""
    misses = sorted(node.misses.items(), key=lambda each: -each[1])
    return [f"{reason} ({count:,})" if len(misses) > 1 else reason for reason, count in misses]


def cache_words(nodes: Iterable[NodeHistory]) -> str:
    """`400 hits, saving 12 s · 1 miss`."""
    nodes = list(nodes)
    saved = sum(node.seconds_saved for node in nodes if node.hits)
    return hits_and_misses(nodes, f", saving {duration(saved)}" * (saved >= _WORTH_SAYING))
