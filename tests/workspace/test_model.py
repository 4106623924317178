"""The model holds for a workspace, and does not for one that has been broken on purpose.

Set WORKSPACE_SEEDS to try more dataflows.
"""

import os

import pytest

from sdax_hamilton._fingerprint import Reader
from sdax_hamilton._graph.release_order import ReleaseOrder
from sdax_hamilton._runtime.run import ending
from sdax_hamilton._workspace.keeper import CallRun, Keeper
from sdax_hamilton._workspace.review import Review
from tests.workspace.model import play

SEEDS = range(int(os.environ.get("WORKSPACE_SEEDS", 25)))


async def test_after_any_edits_the_result_is_fresh_and_no_work_is_repeated():
    for seed in SEEDS:
        await play(seed)


async def _committing(keeper, reasons):
    for name in reasons:
        await ending.release(keeper, name)


def _without_helpers(reader, node, seen=None, real=Reader.node_parts):
    parts = real(reader, node, seen)
    for part in parts:
        part.content = b"" if part.label == "helper `_deeper`" else part.content
    return parts


def _in_no_order(order, depends, resources, *rest, real=ReleaseOrder.__init__, **options):
    real(order, dict.fromkeys(depends, ()), resources, *rest, **options)


@pytest.mark.parametrize(
    ("owner", "name", "broken", "finding"),
    [
        (Review, "why_unusable", lambda *_: None, "a wrong result|held"),
        (Review, "_why_stale", lambda *_: "always", "ran again|held"),
        (Reader, "node_parts", _without_helpers, "a wrong result|held"),
        (Keeper, "discard", _committing, "committed"),
        (CallRun, "_hand_over", lambda _: None, "ran again|after its release"),
        (ReleaseOrder, "__init__", _in_no_order, "was released before"),
    ],
)
async def test_the_model_can_fail(monkeypatch, owner, name, broken, finding):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=finding):
        for seed in SEEDS:
            await play(seed)
