"""A Driver with some of its nodes replaced by given objects."""

from sdax_hamilton.driver import Driver


def faked(driver: Driver, /, **values: object) -> Driver:
    """A Driver in which these nodes, resources too, are these objects. `driver` is unchanged.

    A fake is never checked against an annotation and never released. Work that only the real node
    needed is left out, and so are its inputs. Nothing that is made from a fake uses the cache.

    Args:
        driver: The real Driver.
        **values: The fake of each node, input or config key. Inside a fan-out, every item gets
            the same object. The fake of a `Parallelizable` node is a collection of its items.

    Raises:
        ValueError: A name is unknown.
    """
    if not isinstance(driver, Driver):
        raise TypeError(
            f"faked takes a Driver, not a {type(driver).__name__}. "
            "Write faked(driver, name=fake), and prepare or execute the Driver that it gives."
        )
    return driver._with_fakes(values)
