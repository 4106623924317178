import subprocess
import sys

from tests.notebook.kernels import PRELUDE, isolated_environment

LIKE_XEUS = """
import sys
from IPython.core.interactiveshell import InteractiveShell

class XKernel:
    '''As xeus-python's: it has none of ipykernel's methods, and takes no new attribute.'''
    __slots__ = ()

shell = InteractiveShell.instance()
shell.kernel = XKernel()
for cell in sys.argv[1:]:
    shell.run_cell(cell).raise_error()
"""


def test_a_kernel_without_the_methods_of_ipykernel_runs_plans_and_the_extension(tmp_path):
    cells = PRELUDE, "%load_ext sdax_hamilton", "print(await plan.execute(inputs=AT_ONCE))"

    ran = subprocess.run(
        [sys.executable, "-c", LIKE_XEUS, *cells],
        env=isolated_environment(tmp_path),
        capture_output=True,
        text=True,
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "{'answer': 42}" in ran.stdout
