"""The quadtree autoregressive model: a Bayesian mixture over every quadtree of an image."""

from .tree import Quadtree

__all__ = ["Quadtree"]
