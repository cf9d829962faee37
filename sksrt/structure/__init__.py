"""What a grammar is made of, but for its terminals: blocks, rules, counts and trees."""

from .blocks import Grid, Structure
from .counts import Counts
from .parse_tree import ParseTree

__all__ = ["Counts", "Grid", "ParseTree", "Structure"]
