"""Figures as Markdown."""


def number(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{number(seconds * scale)} {unit}"


def memory(size):
    unit, scale = ("MB", 1e6) if size >= 1e6 else ("kB", 1e3) if size >= 1e3 else ("B", 1)
    return f"{number(size / scale)} {unit}"


def times(ratio):
    return f"{number(ratio)}\N{MULTIPLICATION SIGN}"


def met(condition):
    return "yes" if condition else "**no**"


def print_table(title, header, rows, note=""):
    """Print nothing if there are no rows."""
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"### {title}\n\n" + f"{note}\n\n" * bool(note), end="")
    for row in header, ["-" * width for width in widths], *rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print(flush=True)
