import os
import signal
import time

import pytest

from tests.notebook.test_kernel_exit import CHILD


@pytest.mark.parametrize(
    "cell",
    [
        None,
        "print('waiting', flush=True); time.sleep(600)",
        "await plan.execute(inputs={'delay': 600})",
        "plan.execute_sync(inputs={'delay': 600})",
    ],
)
def test_sigterm_aborts_scopes_and_ends_the_kernel(own_kernel, cell):
    own_kernel.run(CHILD)
    process_id = own_kernel.value("__import__('os').getpid()")
    if cell:
        running = own_kernel.start(cell)
        own_kernel.until(lambda: "waiting" in running.printed)
        time.sleep(0.1)

    os.kill(process_id, signal.SIGTERM)
    own_kernel.until(lambda: not own_kernel.is_alive)

    assert (own_kernel.folder / "ended").read_text() == "CancelledError 0"


def test_execute_sync_works_in_many_tasks_and_patches_only_the_kernels_loop(own_kernel):
    own_kernel.run("""
        async def handler():
            return plan.execute_sync(inputs=AT_ONCE)["answer"]
        answers = await asyncio.gather(*(handler() for _ in range(200)))

        async def on_another_loop():
            return await handler(), hasattr(asyncio.get_running_loop(), "_nest_patched")
        elsewhere = await asyncio.to_thread(asyncio.run, on_another_loop())

        scope = await Driver(pool, close_pool).prepare(["pool"]).open()
        inner = Driver(pool, close_pool, session, close_session, answer)
        borrowed = inner.prepare(["answer"], within=scope).execute_sync(inputs=AT_ONCE)
    """)
    assert own_kernel.value("answers") == [42] * 200
    assert own_kernel.value("(elsewhere, borrowed)") == ((42, False), {"answer": 42})
