"""A quadtree over one image."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .regions import connected_regions


@dataclass(eq=False)
class Quadtree:
    """An image cut into square blocks, each with its own autoregressive model.

    The root is the smallest square with a power of two as its side that covers the image from
    its top left corner. Leaves are numbered in raster order of their top left corners.

    Attributes
    ----------
    labels : ndarray of shape (height, width)
        The leaf that each pixel is in.
    depth : ndarray of shape (height, width)
        That leaf's depth; the root has depth 0.
    boxes : ndarray of shape (n_leaves, 4)
        Each leaf's top, left, bottom and right, cut to the image. The last two are exclusive.
    theta : ndarray of shape (n_leaves, n_coefficients)
        Each leaf's posterior mean coefficients, channel after channel: those of the neighbours
        in the estimator's ``neighbors_``, then a constant.
    tau : ndarray of shape (n_leaves, n_channels)
        Each leaf's posterior mean noise precision.
    split_probs : list of ndarray
        For each depth at which blocks can split, the grid of their posterior probabilities of
        splitting, given that their ancestors do. A tree that was sampled holds the prior's.
    log_evidence : float or None
        The image's log density in nats, with trees and leaves summed out. None if sampled.
    textures : ndarray of shape (height, width) or None
        Each pixel's likeliest texture, if the estimator has any, as one of its
        ``texture_labels_``. A missing pixel takes that of its surroundings.
    texture_proba : ndarray of shape (height, width, n_textures) or None
        Each pixel's probability of each texture, in the order of ``texture_labels_``.
    missing : ndarray of shape (height, width) or None
        Whether each pixel was NaN, masked or wild in every channel. None if no pixel was.
    """

    labels: np.ndarray = field(repr=False)
    depth: np.ndarray = field(repr=False)
    boxes: np.ndarray = field(repr=False)
    theta: np.ndarray = field(repr=False)
    tau: np.ndarray = field(repr=False)
    split_probs: list[np.ndarray] = field(repr=False)
    log_evidence: float | None = None
    textures: np.ndarray | None = field(default=None, repr=False)
    texture_proba: np.ndarray | None = field(default=None, repr=False)
    missing: np.ndarray | None = field(default=None, repr=False)

    @cached_property
    def regions(self) -> np.ndarray:
        """The connected regions of one texture, or else the leaves, numbered from 1.

        Missing pixels are 0, which :func:`skimage.measure.regionprops` leaves out. A gap of up to
        4 of them does not part a region.
        """
        labels = self.labels if self.textures is None else self.textures
        return connected_regions(labels, self.missing)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.boxes)

    def __repr__(self) -> str:
        height, width = self.labels.shape
        return f"<Quadtree of {self.n_leaves} leaves over {height}×{width} pixels>"
