"""The recursion: sums and maxima over all parses, whatever the terminals are."""

from .cells import Cells
from .chart import Chart, Charts, Probabilities, workspace_for

__all__ = ["Cells", "Chart", "Charts", "Probabilities", "workspace_for"]
