"""For your tests: fakes in place of nodes, and a drill for a plan's cleanup."""

from sdax_hamilton.testing.drill import check_cleanup
from sdax_hamilton.testing.fakes import faked
from sdax_hamilton.testing.report import CleanupReport, Finding
from sdax_hamilton.testing.trial import InjectedFailure

__all__ = ["CleanupReport", "Finding", "InjectedFailure", "check_cleanup", "faked"]
