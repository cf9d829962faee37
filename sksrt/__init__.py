"""scikit-learn estimators for exact, tree-structured probability models of images."""

from . import growth
from ._classifier import SRTClassifier
from ._density import SRTDensity
from ._detector import SRTOutlierDetector
from ._segmenter import QuadtreeARSegmenter
from ._state import restore, saved_as
from .grammar import Grammar
from .grammar.location import Figures
from .quadtree import Quadtree
from .structure import Counts, ParseTree

__version__ = "0.2.0"
__all__ = [
    "Counts",
    "Figures",
    "Grammar",
    "ParseTree",
    "Quadtree",
    "QuadtreeARSegmenter",
    "SRTClassifier",
    "SRTDensity",
    "SRTOutlierDetector",
    "growth",
    "restore",
]

saved_as("Quadtree")(Quadtree)
