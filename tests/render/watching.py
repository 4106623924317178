"""Records a plan's run, as the notebook does."""

from sdax_hamilton import Driver
from sdax_hamilton._history import History


def watched(flow, outputs, **options):
    """A plan, and the history that its one run will fill."""
    driver = Driver(flow, observers=[lambda event: history.record(event)])
    plan = driver.prepare(outputs, **options)
    history = History(plan._selection)
    return plan, history
