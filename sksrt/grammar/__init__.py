"""Spatial random tree grammars: the model, its kernels, growth from data and EM."""

from .counts import Counts
from .model import Grammar
from .parse_tree import ParseTree

__all__ = ["Counts", "Grammar", "ParseTree"]
