"""The recursion: sums and maxima over all parses, whatever the terminals are."""

from .cells import Cells
from .chart import Chart, Charts, Probabilities

__all__ = ["Cells", "Chart", "Charts", "Probabilities"]
