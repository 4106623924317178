import pytest

CHILD = """
    import pathlib, subprocess, sys

    @contextlib.contextmanager
    def child() -> Iterator[subprocess.Popen]:
        # Jupyter first interrupts the kernel's whole process group.
        code = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); print(); input()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-u", "-c", code], **pipes)
        process.stdout.readline()
        try:
            yield process
        except BaseException as error:
            process.communicate(b"\\n")
            pathlib.Path("ended").write_text(f"{type(error).__name__} {process.returncode}")

    scope = await plan_of(child).open()
"""


def test_a_shutdown_aborts_scopes_before_the_kernel_kills_their_children(own_kernel):
    own_kernel.run(CHILD)

    own_kernel.shut_down()

    assert (own_kernel.folder / "ended").read_text() == "CancelledError 0"


@pytest.mark.parametrize("before", ["", "plan.execute_sync(inputs=AT_ONCE)"])
def test_exit_aborts_scopes(own_kernel, before):
    own_kernel.run("%load_ext sdax_hamilton\n" + before)
    own_kernel.run(CHILD)

    own_kernel.start("exit()")
    own_kernel.until(lambda: not own_kernel.is_alive)

    assert (own_kernel.folder / "ended").read_text() == "CancelledError 0"


def test_a_release_that_hangs_is_named_and_delays_no_other(own_kernel):
    own_kernel.run("""
        @contextlib.asynccontextmanager
        async def stuck() -> AsyncIterator[int]:
            try:
                yield 1
            finally:
                await asyncio.sleep(600)

        first = await plan_of(stuck).open()
    """)
    own_kernel.run(CHILD)

    console = own_kernel.shut_down()

    assert (own_kernel.folder / "ended").read_text() == "CancelledError 0"
    assert "'stuck' is still releasing as the kernel shuts down" in console


def test_a_shutdown_leaves_static_tables(own_kernel):
    own_kernel.run("%load_ext sdax_hamilton")
    cell = own_kernel.run("scope = await plan.open(inputs=AT_ONCE)")

    own_kernel.ask_to_shut_down()
    own_kernel.until(lambda: cell.is_static)

    assert "aborted" in cell.text


def test_a_cell_can_shut_its_kernel_down(own_kernel):
    own_kernel.run(CHILD)

    own_kernel.start("get_ipython().kernel.do_shutdown(True)")
    own_kernel.until(lambda: not own_kernel.is_alive)

    assert (own_kernel.folder / "ended").read_text() == "CancelledError 0"
