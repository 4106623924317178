"""Everything that knows of IPython."""


def protect_runs() -> None:
    """Make runs answer the stop button and end with the kernel, extension or not."""
