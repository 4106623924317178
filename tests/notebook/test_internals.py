"""Pins the private names of IPython and ipykernel that we use, and our one way into the runtime."""

import inspect

import ipykernel
import pytest
from ipykernel.kernelbase import Kernel
from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell


def test_a_terminal_empties_its_namespace_in_atexit_once():
    assert "self.reset(" in inspect.getsource(InteractiveShell._atexit_once)


def test_get_exc_info_sets_what_the_debugger_reads(kernel):
    kernel.run("""
        import sys
        error = ValueError()
        get_ipython()._get_exc_info((ValueError, error, None))
    """)

    assert kernel.value("sys.last_value is error")
    assert "self.tb" in kernel.value(
        "__import__('inspect').getsource(get_ipython().InteractiveTB.debugger)"
    )


def test_showtraceback_takes_the_lines_to_show():
    parameters = inspect.signature(InteractiveShell._showtraceback).parameters

    assert list(parameters) == ["self", "etype", "evalue", "stb"]


def test_the_compiler_knows_the_number_of_each_cell():
    compiler = CachingCompiler()

    assert compiler._filename_map == {compiler.cache("1", 7): 7}


@pytest.mark.skipif(ipykernel.version_info < (7, 4), reason="It does not ask.")
def test_ipykernel_asks_a_comm_where_its_message_goes():
    assert "_reply_subshell_for" in inspect.getsource(Kernel.shell_channel_thread_main)
