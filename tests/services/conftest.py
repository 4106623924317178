import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.services.helpers import free_port


@pytest.fixture(scope="session")
def postgres():
    """The address of a new PostgreSQL cluster on loopback."""
    programs = _postgres_programs()
    # PostgreSQL refuses to run as root, and its user cannot enter pytest's own folders.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        port = free_port()
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
        run("initdb", "--username=shop", "--auth=trust", "--no-sync", "--no-locale")
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)
        try:
            yield f"postgresql://shop@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


def _postgres_programs():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("No PostgreSQL server is installed: initdb is not on PATH or where Debian puts it.")
    return Path(found).resolve().parent
