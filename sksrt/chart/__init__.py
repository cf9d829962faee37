"""The recursion: sums and maxima over all parses, whatever the terminals are."""

from .chart import Chart, Charts, Probabilities

__all__ = ["Chart", "Charts", "Probabilities"]
