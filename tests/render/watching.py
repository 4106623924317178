"""Records a plan's run, as the notebook does."""

from sdax_hamilton import Driver
from sdax_hamilton._history import History


def watched(flow, outputs):
    """A plan, and the history that its one run will fill."""
    plan = Driver(flow, observers=[lambda event: history.record(event)]).prepare(outputs)
    history = History(plan._selection)
    return plan, history
