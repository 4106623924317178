"""Times the explorer at 2,000 boxes in Chromium: `python -m tests.notebook.responsiveness`."""

import statistics
import tempfile
from pathlib import Path

from tests.notebook.lab import running_lab

SETUP = """
%load_ext sdax_hamilton
import random, types
from sdax_hamilton import Driver

def tangle(size, per_module):
    "Each node takes up to two of the twenty before it."
    rng, names, modules = random.Random(0), [], []
    for n in range(size):
        if n % per_module == 0:
            modules.append(types.ModuleType(f"stage_{len(modules)}"))
        needs = ", ".join(f"{name}: int" for name in rng.sample(names[-20:], min(n, 1 + n % 2)))
        names.append(f"{rng.choice(['orders', 'revenue', 'churn', 'visits', 'stock'])}_{n}")
        exec(f"def {names[-1]}({needs}) -> int: return 1", vars(modules[-1]))
    return Driver(*modules)
"""
DRAW = "tangle(2000, 100).visualize()"
TIME = """async (explorer, [kind, argument]) => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const [box, stage] = ["input", ".sdax-stage"].map((each) => explorer.querySelector(each));
  await painted();
  const began = performance.now();
  if (kind === "search") {
    box.value = argument;
    box.dispatchEvent(new Event("input"));
  } else {
    const target = kind === "choose" ? box : stage;
    target.dispatchEvent(new KeyboardEvent("keydown", { key: argument }));
  }
  await painted();
  return performance.now() - began;
}"""
SEARCHES = [("search", text) for text in ("r", "re", "rev", "revenue_1", "", "_", "churn")]
STEPS = [
    *SEARCHES,
    *[("choose", "Enter")] * 5,
    *(("zoom", key) for key in "-" * 8 + "0"),
    *SEARCHES,
    *(("zoom", key) for key in "+" * 14),
    *(("pan", key) for key in ["ArrowLeft", "ArrowDown"] * 3),
]
ROUNDS = 5

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
        lab.write("large.ipynb", SETUP, DRAW)
        with lab.open("large.ipynb") as notebook:
            notebook.run_above(DRAW)
            explorer = notebook.run(DRAW).locator(".sdax-explorer")
            explorer.locator(".box").first.wait_for(state="attached")
            explorer.scroll_into_view_if_needed()
            rounds = [[explorer.evaluate(TIME, step) for step in STEPS] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| Step | Typical | Slowest |\n|---|---|---|")
    for kind in dict(STEPS):
        times = [ms for (each, _), ms in zip(STEPS, medians, strict=True) if each == kind]
        print(f"| {kind} | {statistics.median(times):.0f} ms | {max(times):.0f} ms |")
