"""The `sdax-hamilton` command. It starts in `main`."""


class BadUsage(Exception):
    """The command cannot start. Its message is the one line that the user gets."""
