"""The ratios as a picture."""

from matplotlib.figure import Figure

from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.tables import times

_MARKS = {
    "reference": ("o", "#0072B2"),
    "hamilton-async": ("s", "#E69F00"),
    "hamilton-sync": ("D", "#009E73"),
    "hamilton-dynamic": ("P", "#D55E00"),
    "pipefunc": ("^", "#CC79A7"),
    "dishka": ("v", "#56B4E9"),
    "asyncio": ("*", "#000000"),
    "sdax": ("X", "#888888"),
}


def draw(results, path):
    """A row for each case, and a mark for each peer at its figure over ours."""
    results = [(case, figures) for case, figures in results if len(figures) > 1]
    figure = Figure(figsize=(11, 1.8 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots()
    for peer, (marker, colour) in _MARKS.items():
        ratios = {y: f[peer] / f["ours"] for y, (_, f) in enumerate(results) if peer in f}
        if ratios:
            label = CONTENDERS[peer][0]
            style = {"marker": marker, "label": label, "zorder": 2 + (peer == "reference")}
            axes.scatter(list(ratios.values()), list(ratios), 48, colour, **style)
    goals = {y: c.goals["reference"] for y, (c, _) in enumerate(results) if "reference" in c.goals}
    goals = {y: goal for y, goal in goals.items() if goal > 1}
    label = f"Goal against {CONTENDERS['reference'][0]}"
    axes.scatter(list(goals.values()), list(goals), 260, "#0072B2", marker="|", label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda ratio, _: times(ratio))
    axes.set_xlabel("Their time or memory over ours, on a log scale. Right of the line, we win.")
    axes.set_yticks(range(len(results)), [case.title.replace("`", "") for case, _ in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.grid(color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)
