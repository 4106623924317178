from tests.notebook.kernels import ABORTED, COMMITTED

SNAPSHOT = """
def snapshot():
    shell = get_ipython()
    return (
        {event: list(hooks) for event, hooks in shell.events.callbacks.items()},
        {kind: sorted(table) for kind, table in shell.magics_manager.magics.items()},
        sorted(shell.magics_manager.registry),
        (shell.showtraceback, shell.run_cell, shell.custom_exceptions, len(shell.configurables)),
        (shell.kernel.do_execute, shell.kernel.do_shutdown, shell.kernel.dispatch_shell),
    )
"""
OPEN = "scope = await plan.open(inputs=AT_ONCE)"


def test_unloading_restores_the_shell(kernel):
    kernel.run("%unload_ext sdax_hamilton\n" + SNAPSHOT + "before = snapshot()")

    kernel.run("%load_ext sdax_hamilton")
    assert kernel.value("snapshot() != before")
    kernel.run("%reload_ext sdax_hamilton\n%reload_ext sdax_hamilton")
    assert len(kernel.run(OPEN).outputs) == 1
    kernel.run("%unload_ext sdax_hamilton")

    assert kernel.value("snapshot() == before")


def test_unloading_leaves_scopes_open_and_their_tables_static(kernel):
    cell = kernel.run(OPEN)

    kernel.run("%unload_ext sdax_hamilton")

    assert cell.is_static
    assert kernel.widgets == {}
    assert kernel.run("other = await plan.open(inputs=AT_ONCE)").outputs == []
    kernel.run("await scope.aclose()")
    assert kernel.value("LOG") == COMMITTED


def test_a_plan_is_drawn_with_no_dot_on_the_path(kernel):
    assert kernel.value("__import__('shutil').which('dot')") is None

    assert "data:image/svg+xml" in kernel.run("plan.visualize()").html


def test_a_cell_nested_in_a_magic_belongs_to_the_outer_one(kernel):
    code = f"get_ipython().run_cell('1')\n{OPEN}"

    assert "held" in kernel.run(code).html
    assert "Aborted 1 scope" in kernel.run(code).printed


def test_scopes_lists_what_is_open_with_buttons(kernel):
    assert kernel.run("%scopes").printed == "No scope is open.\n"
    kernel.run(OPEN, "one")
    kernel.run("task = asyncio.create_task(plan.execute(inputs={'delay': 600}))")
    kernel.run("await asyncio.sleep(0.05)")

    listed = kernel.run("%scopes")

    *lines, as_of = listed.text.splitlines()
    assert as_of.endswith("not live")
    assert [line.partition(" (")[0] for line in lines] == [
        "open: 'answer', holding 'pool', 'session'",
        "running: 'answer', holding 'pool', 'session'",
    ]
    kernel.click(listed, "Close")
    kernel.until(lambda: "closed" in kernel.shown(listed))
    kernel.click(listed, "Abort")
    kernel.until(lambda: listed.is_static)
    assert kernel.value("LOG") == COMMITTED + ABORTED


def test_scopes_abort_ends_everything_before_the_next_cell(kernel):
    kernel.run(OPEN, "one")
    kernel.run(OPEN, "two")

    aborting, reading = kernel.start("%scopes abort"), kernel.start("print(len(LOG))")

    assert kernel.finish(reading).printed == "4\n"
    assert aborting.printed.startswith("Aborted 2 scopes")
    assert "Write `%scopes` or `%scopes abort`" in kernel.attempt("%scopes close").printed
