"""The public model, which joins a structure, its terminals and the recursion."""

from .model import Grammar

__all__ = ["Grammar"]
