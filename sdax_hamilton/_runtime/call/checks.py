"""The layers that check values against annotations."""

from typing import Any

from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run


def check_arguments(step: Step) -> Around | None:
    """For the arguments whose producer's type does not vouch for them."""
    return _with_checked_arguments if step.argument_checks else None


def check_result(step: Step) -> Around | None:
    """A fan-out checks its source's items itself, one by one."""
    return with_checked_result if step.check and not step.node.fans_out else None


async def _with_checked_arguments(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    for position, check in step.argument_checks:
        # A value that items share is checked once, or a large one would make a fan-out quadratic.
        name, key = step.keywords[position], (id(step), id(check), position)
        passed = _passed_for_other_items(run, name) if run.item else None
        if not (passed and key in passed) and not check.fits(arguments[position]):
            raise TypeError(
                f"Node {step.node.name!r} cannot take {name!r}: "
                f"{check.explain(arguments[position])}. "
                + check.way_out(
                    arguments[position],
                    "Fix the value or the parameter's annotation, "
                    "or prepare with check_outputs=False.",
                )
            )
        if passed is not None:
            passed.add(key)
    return await inner(run, arguments)


class _PassedChecks(Part):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.keys: set[object] = set()


def _passed_for_other_items(item: Run, name: str) -> set[object] | None:
    home = item
    while home.item and home.outer and name in home.program.from_outside:
        home = home.outer
    return None if home is item else home.part(_PassedChecks).keys


async def with_checked_result(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    """Raise `TypeError` for a result that misfits."""
    value = await inner(run, arguments)
    if step.check and type(value) is not step.check.exact:
        step.check_result(value)
    return value
