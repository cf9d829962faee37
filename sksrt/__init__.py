"""scikit-learn estimators for exact, tree-structured probability models of images."""

from .grammar import Grammar

__version__ = "0.1.0"
