"""Times runs in a kernel, with and without the extension: `python -m tests.notebook.timings`."""

import tempfile
from pathlib import Path

from tests.notebook.kernels import Kernel

SETUP = """
import asyncio, time, types
from sdax_hamilton import Driver

def chain(length, body="pass", kind="def"):
    module = types.ModuleType("chain")
    nodes = (f"{kind} n{i}(n{i - 1}: int) -> int:\\n {body}\\n return 1" for i in range(1, length))
    exec("\\n".join(["import asyncio", "def n0() -> int: return 0", *nodes]), vars(module))
    return Driver(module).prepare([f"n{length - 1}"])

one, hundred = chain(1), chain(100)
computing = chain(1000, "for _ in range(90_000): pass")
waiting = chain(1000, "await asyncio.sleep(0.0005)", "async def")
"""
WORK = {
    "1,000 nodes that compute, opened": "scope = await computing.open()",
    "1,000 nodes that wait, opened": "scope = await waiting.open()",
    "10,000 `execute` calls of one node": "for _ in range(10_000): await one.execute()",
    "10,000 `execute` calls of 100 nodes": "for _ in range(10_000): await hundred.execute()",
    "1,000 `async with` of 100 nodes": "for _ in range(1000):\n async with hundred.open(): 0",
}
ROUNDS = 7


def seconds(kernel, magic, code):
    kernel.run(f"{magic} sdax_hamilton")
    cell = kernel.run(f"began = time.perf_counter()\n{code}\nprint(time.perf_counter() - began)")
    kernel.run("%reload_ext sdax_hamilton\n%scopes abort")
    return float(cell.printed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        kernel = Kernel(Path(folder))
        try:
            kernel.run(SETUP)
            print("| Work in a cell | Without the extension | With it |\n|---|---|---|")
            for name, code in WORK.items():
                pairs = [
                    [seconds(kernel, magic, code) for magic in ("%unload_ext", "%reload_ext")]
                    for _ in range(ROUNDS)
                ]
                without, loaded = map(min, zip(*pairs, strict=True))
                print(f"| {name} | {without:.2f} s | {loaded:.2f} s |")
        finally:
            kernel.shut_down()
