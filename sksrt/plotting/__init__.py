"""Pictures of fitted models, in the manner of scikit-learn's displays. They need matplotlib."""

from ._anomaly import AnomalyDisplay
from ._answers import ExplanationDisplay, PageDisplay
from ._fit import EMCurveDisplay, GrammarDisplay, TerminalDisplay
from ._parse import ParseDisplay
from ._quadtree import QuadtreeDisplay

__all__ = [
    "AnomalyDisplay",
    "EMCurveDisplay",
    "ExplanationDisplay",
    "GrammarDisplay",
    "PageDisplay",
    "ParseDisplay",
    "QuadtreeDisplay",
    "TerminalDisplay",
]
