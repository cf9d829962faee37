"""What the outlier detector grows from good images: several views of them, joined in one score."""

from .inspector import N_STAGES, Inspector

__all__ = ["N_STAGES", "Inspector"]
