"""Pictures of fitted models, in the manner of scikit-learn's displays. They need matplotlib."""

from ._parse import ParseDisplay

__all__ = ["ParseDisplay"]
