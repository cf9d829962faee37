"""Pictures of fitted models, in the manner of scikit-learn's displays. They need matplotlib."""

from ._anomaly import AnomalyDisplay
from ._fit import EMCurveDisplay, GrammarDisplay
from ._parse import ParseDisplay
from ._quadtree import QuadtreeDisplay

__all__ = ["AnomalyDisplay", "EMCurveDisplay", "GrammarDisplay", "ParseDisplay", "QuadtreeDisplay"]
