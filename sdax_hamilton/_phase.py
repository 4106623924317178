"""The phases of a run. `_runtime/run/state.py` says what leads from one to the next."""

from enum import StrEnum


class RunPhase(StrEnum):
    """Each value is the word that displays use."""

    PENDING = "pending"
    RUNNING = "running"
    OPEN = "open"
    CLOSING = "closing"
    CLOSED = "closed"
