"""Each contender takes a module, builds what it needs, and returns a call that does one run."""

import contextlib
import inspect
from functools import partial


async def sdax_hamilton(module, stack):
    """Ours or the reference, whichever this Python has."""
    from sdax_hamilton import Driver

    driver, options = Driver(module), {}
    if hasattr(module, "LENT"):
        opening = driver.prepare(module.LENT).open(inputs=module.LENDER_INPUTS)
        options["within"] = await stack.enter_async_context(opening)
    return partial(driver.prepare(module.OUTPUTS, **options).execute, inputs=module.INPUTS)


async def hamilton_async(module, stack):
    from hamilton import async_driver

    driver = await async_driver.Builder().with_modules(module).build()

    async def execute_and_release():
        async with contextlib.AsyncExitStack() as stack:
            return await driver.execute(module.OUTPUTS, inputs={**module.INPUTS, "stack": stack})

    if hasattr(module, "NEEDS_STACK"):
        return execute_and_release
    return partial(driver.execute, module.OUTPUTS, inputs=module.INPUTS)


async def hamilton_sync(module, stack, dynamic=False):
    from hamilton import driver

    builder = driver.Builder().with_modules(module)
    if dynamic:
        builder = builder.enable_dynamic_execution(allow_experimental_mode=True)
    return partial(builder.build().execute, module.OUTPUTS, inputs=module.INPUTS)


async def pipefunc(module, stack):
    from pipefunc import PipeFunc, Pipeline

    functions = [f for f in vars(module).values() if inspect.isfunction(f)]
    pipeline = Pipeline(
        [PipeFunc(f, f.__name__) for f in functions if f.__module__ == module.__name__]
    )

    def run():
        values = pipeline.run(module.OUTPUTS, kwargs=module.INPUTS)
        return dict(zip(module.OUTPUTS, values, strict=True))

    return run


async def its_own_main(module, stack):
    return module.main


CONTENDERS = {
    "ours": ("Ours", sdax_hamilton),
    "reference": ("sdax-hamilton 0.2.0", sdax_hamilton),
    "hamilton-async": ("Hamilton AsyncDriver", hamilton_async),
    "hamilton-sync": ("Hamilton Driver", hamilton_sync),
    "hamilton-dynamic": ("Hamilton dynamic executor", partial(hamilton_sync, dynamic=True)),
    "pipefunc": ("pipefunc", pipefunc),
    "dishka": ("dishka", its_own_main),
    "asyncio": ("Hand-written asyncio", its_own_main),
    "sdax": ("Bare SDAX", its_own_main),
}
