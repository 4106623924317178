"""Set up `.venv`, then open the tour or the manual, or run the tests. Needs only Python 3.11+.

python3 dev.py tour [arguments for JupyterLab]
python3 dev.py docs [arguments for zensical serve]
python3 dev.py site [arguments for zensical build]
python3 dev.py test [arguments for pytest]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
TOUR = "--LabApp.default_url=/lab/tree/notebooks/01_tour.ipynb"
JOBS = {
    "tour": ("tour", ["jupyterlab", TOUR, *["--allow-root"] * IS_ROOT]),
    "docs": ("docs", ["zensical", "serve"]),
    "site": ("docs", ["zensical", "build", "--clean", "--strict"]),
    "test": ("dev", ["pytest", "-n", "2"]),
}


def python(*arguments):
    path = os.pathsep.join([str(SCRIPTS), os.environ.get("PATH", "")])
    command = [SCRIPTS / "python", "-m", *arguments]
    with subprocess.Popen(command, cwd=ROOT, env={**os.environ, "PATH": path}) as process:
        while process.returncode is None:
            try:
                process.wait()
            except KeyboardInterrupt:
                continue  # The child has had it too, and decides what it means.
    if process.returncode:
        sys.exit(process.returncode)


def set_up(extra):
    project = (ROOT / "pyproject.toml").read_bytes()
    installed = VENV / f"installed-{extra}.toml"
    if installed.exists() and installed.read_bytes() == project:
        return
    print(f"Installing into {VENV.name}; this takes a few minutes, once.", flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    python("pip", "install", "--quiet", "--editable", f".[{extra}]")
    installed.write_bytes(project)


def gather_manual(manual):
    """Zensical reads one folder. Given the whole repository, it rebuilds at its own writes."""
    shutil.rmtree(manual, ignore_errors=True)
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "job_files")
    for folder in ("docs", "notebooks"):
        shutil.copytree(ROOT / folder, manual / folder, ignore=leftovers)
    for page in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / page, manual)


if __name__ == "__main__":
    if sys.version_info < (3, 11) or len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    extra, command = JOBS[sys.argv[1]]
    set_up(extra)
    if extra == "docs":
        gather_manual(ROOT / "build" / "manual")
    python(*command, *sys.argv[2:])
