"""What the outlier detector grows from good images: several views of them, joined in one score."""

from .inspector import N_FOLDS, Inspector

__all__ = ["N_FOLDS", "Inspector"]
