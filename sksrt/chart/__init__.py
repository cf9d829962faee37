"""The recursion: sums and maxima over all parses, whatever the terminals are."""

from .cells import Cells
from .chart import Chart, Charts, Probabilities, score_all

__all__ = ["Cells", "Chart", "Charts", "Probabilities", "score_all"]
