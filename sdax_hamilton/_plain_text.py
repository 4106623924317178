"""Makes users' text short and printable, whatever is in it."""

import sys

SHORT = 200
_PLAIN_MARKS = str.maketrans("✗✓●○⊘█░▒─◆⋯", "x+*o-#.=-*~")


def one_line(text: str, most: int = SHORT) -> str:
    """At most `most` characters, with each unprintable one spelled as its escape."""
    shown = text[: most + 1]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in shown)
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def elided(name: str, most: int = 64) -> str:
    """A name on one line, cut in the middle if it is long, since names often differ at the end."""
    if len(name) <= most:
        return one_line(name)
    tail = most // 3
    return one_line(f"{name[: most - tail - 1]}…{name[-tail:]}")


def for_any_stream(text: str) -> str:
    """Text that `print` can write on Windows too, where files and pipes are seldom UTF-8.

    Our marks become ASCII, since the stream cannot be known. What else standard output cannot
    encode is escaped, as Python does for a traceback.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.translate(_PLAIN_MARKS).encode(encoding, "backslashreplace").decode(encoding)


def message_of(subject: object) -> str:
    """`str(subject)`, even if that raises."""
    try:
        return str(subject)
    except Exception as error:
        return f"<str() raised {type(error).__name__}>"


def describe(error: BaseException) -> str:
    """`ValueError: the message`, on one short line."""
    message = " ".join(line.strip() for line in message_of(error)[:SHORT].strip().splitlines())
    return one_line(type(error).__name__ + (f": {message}" if message else ""))
