"""For your tests: fakes in place of nodes, and a drill for a plan's shutdowns."""

from sdax_hamilton.testing.drill import CleanupReport, Finding, InjectedFailure, check_cleanup
from sdax_hamilton.testing.fakes import faked

__all__ = ["CleanupReport", "Finding", "InjectedFailure", "check_cleanup", "faked"]
