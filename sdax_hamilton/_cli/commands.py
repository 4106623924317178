"""`run`, `draw` and `cache`. Each takes its parsed options, and returns the exit status."""

import contextlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType

from sdax_hamilton._cli import BadUsage, log
from sdax_hamilton._cli.json_output import as_json
from sdax_hamilton._cli.loading import load
from sdax_hamilton._cli.settings import Pairs, driver_with_config, plan_and_inputs
from sdax_hamilton._policy import DEFAULT_CACHE
from sdax_hamilton._wording import did_you_mean
from sdax_hamilton.errors import failures
from sdax_hamilton.progress import Progress
from sdax_hamilton.tree import failure_tree


def run(
    sources: list[str],
    outputs: list[str],
    inputs: Pairs,
    config: Pairs,
    cache: str | None,
    keep_going: bool,
    quiet: bool,
) -> int:
    """Print the outputs as JSON, or else the failure tree."""
    # Nodes, and the programs that they start, may print. Standard output is for the JSON alone.
    json_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    with json_stream:
        modules = _load(sources, quiet=quiet)
        with _refusals_as_bad_usage():
            observers = [] if quiet else [Progress()]
            driver = driver_with_config(modules, config, cache=cache, observers=observers)
            plan, values = plan_and_inputs(driver, outputs, inputs, keep_going=keep_going)
        try:
            results = plan.execute_sync(inputs=values)
        except BaseException as error:  # A node's `sys.exit(0)` has rolled the run back too.
            is_interrupt = isinstance(error, KeyboardInterrupt)
            if failures(error) or not is_interrupt:
                print(failure_tree(error), file=sys.stderr)
            if is_interrupt:
                raise
            return 1
        json_stream.write(as_json(results))
    return 0


def draw(sources: list[str], file: str, outputs: list[str] | None, config: Pairs, view: str) -> int:
    """Write the drawing to the file."""
    modules = _load(sources, quiet=True)
    with _refusals_as_bad_usage():
        driver = driver_with_config(modules, config)
        subject = driver.prepare(outputs) if outputs else driver
        subject.visualize(file, view="cleanup" if view == "cleanup" else "data")
    return 0


def cache(folder: str | None, clear: list[str] | None, older_than: float | None) -> int:
    """Print what the cache holds, or clear it."""
    from sdax_hamilton.cache import Cache

    if older_than is not None and clear is None:
        raise BadUsage("--older-than says what to clear. Add --clear.")
    if folder is not None and not os.path.isdir(folder):
        raise BadUsage(f"There is no folder {folder!r}. Name the one that `run --cache` was given.")
    with _refusals_as_bad_usage():
        kept = Cache(folder or DEFAULT_CACHE)
        summary = kept.summary()
        for node in clear or ():
            if node not in summary and (hint := did_you_mean(node, summary)):
                raise BadUsage(f"The cache has no entry of node {node!r}.{hint}")
        if clear is None:
            print(summary)
        else:
            removed = kept.clear(*clear, older_than=older_than)
            print(f"Removed {removed:,} {'entry' if removed == 1 else 'entries'}.")
    return 0


def _load(sources: list[str], *, quiet: bool) -> list[ModuleType]:
    modules = [load(source) for source in sources]
    log.set_up([] if quiet else modules)
    return modules


@contextlib.contextmanager
def _refusals_as_bad_usage() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OSError) as refusal:
        raise BadUsage(str(refusal)) from None
