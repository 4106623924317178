"""Run typed Hamilton dataflows on asyncio, and release everything they acquire."""

from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.declarations import execution, shutdown

__all__ = ["Acquisition", "execution", "shutdown"]
