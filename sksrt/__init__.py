"""scikit-learn estimators for exact, tree-structured probability models of images."""

from ._classifier import SRTClassifier
from ._density import SRTDensity
from ._segmenter import QuadtreeARSegmenter
from .grammar import Counts, Grammar, ParseTree
from .quadtree import Quadtree

__version__ = "0.1.0"
__all__ = [
    "Counts",
    "Grammar",
    "ParseTree",
    "Quadtree",
    "QuadtreeARSegmenter",
    "SRTClassifier",
    "SRTDensity",
]

# Saved models name their classes by these public paths, so that private modules are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
