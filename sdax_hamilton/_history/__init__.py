"""What a run has done so far, folded from its events. Every view of progress reads this.

It keeps no value and no exception, and its size follows the plan and the items in flight.
One thread records while others read: readers look keys up, and copy a list before walking it.
"""

from sdax_hamilton._history.items import FailedItem, Items
from sdax_hamilton._history.recording import History
from sdax_hamilton._history.times import Timed
from sdax_hamilton._history.tracks import (
    Attempt,
    NodeHistory,
    NodeState,
    ResourceHistory,
    Span,
    Track,
    Verdict,
)

__all__ = [
    "Attempt",
    "FailedItem",
    "History",
    "Items",
    "NodeHistory",
    "NodeState",
    "ResourceHistory",
    "Span",
    "Timed",
    "Track",
    "Verdict",
]
