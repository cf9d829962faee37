"""Strategies for ``init``: the ways in which a grammar is grown from the training images.

They have ``get_params`` and ``set_params``, so a search reaches them as ``init__distortion``.
"""

from .base import Strategy
from .blend import Blend
from .dense import Dense
from .mosaic import Mosaic
from .parts import Parts
from .stencil import Stencil
from .texture import Texture

__all__ = ["Blend", "Dense", "Mosaic", "Parts", "Stencil", "Strategy", "Texture"]
