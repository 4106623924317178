"""A button, as the explorer's page is told of it."""

from typing import TypedDict


class Button(TypedDict):
    ask: str
    """What a press sends to the kernel."""
    label: str
    tip: str
    enabled: bool


def button(ask: str, label: str, tip: str, enabled: bool = True) -> Button:
    """One that is enabled, unless said otherwise."""
    return {"ask": ask, "label": label, "tip": tip, "enabled": enabled}
