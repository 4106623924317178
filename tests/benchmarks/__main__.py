import importlib
import os
import platform

from tests.benchmarks.options import parse

if __name__ == "__main__":
    options = parse()
    print(
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Times are the best of up to "
        f"{options.rounds} rounds, and every result is checked.\n"
    )
    for section in options.sections:
        print(f"## {section.title()}\n", flush=True)
        importlib.import_module(f"tests.benchmarks.{section}").report(options)
