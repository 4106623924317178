"""Makes users' text short and printable, whatever is in it."""

SHORT = 200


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


def message_of(subject: object) -> str:
    """`str(subject)`, even if that raises."""
    try:
        return str(subject)
    except Exception as error:
        return f"<str() raised {type(error).__name__}>"


def describe(error: BaseException) -> str:
    """`ValueError: the message`, on one short line."""
    message = message_of(error)[:SHORT].strip()
    return one_line(type(error).__name__ + (f": {message}" if message else ""))
