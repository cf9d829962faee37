"""Connected regions of a map of labels."""

import numpy as np
from scipy.ndimage import minimum_filter

from .._jit import kernel
from .forest import bands

_NARROW = 2  # missing pixels this near to a known one do not part a region


def connected_regions(labels: np.ndarray, is_missing: np.ndarray | None) -> np.ndarray:
    """Give the pixels that share a label and a side one number, from 1 in raster order.

    Missing pixels get 0.
    """
    height, width = labels.shape
    cuts = bands(height, width)
    # Each pixel links to an earlier one of its region, or to itself; -1 is a gap.
    links = np.empty(labels.shape, np.int32)
    for rows in cuts:
        links[rows] = np.arange(rows.start * width, rows.stop * width).reshape(-1, width)
        if is_missing is not None:
            top = max(rows.start - _NARROW, 0)
            is_gap = minimum_filter(is_missing[top : rows.stop + _NARROW], 2 * _NARROW + 1)
            links[rows][is_gap[rows.start - top : rows.stop - top]] = -1
        above = max(rows.start - 1, 0)
        part = labels[above : rows.stop].astype(np.int32).ravel()
        _link(links.ravel(), part, above * width, rows.start * width, width)
    regions, n_regions = np.zeros(labels.shape, np.int32), 0
    for rows in cuts:
        skips = np.zeros(labels[rows].shape, bool) if is_missing is None else is_missing[rows]
        n_regions = _number(
            links.ravel(), skips.ravel(), rows.start * width, regions.ravel(), n_regions
        )
    return regions


@kernel(inline="always")
def _root(links: np.ndarray, pixel: int) -> int:
    while links[pixel] != pixel and links[pixel] >= 0:
        parent = links[pixel]
        if links[parent] >= 0:
            links[pixel] = links[parent]
        pixel = parent
    return pixel


@kernel()
def _link(links: np.ndarray, labels: np.ndarray, offset: int, first: int, width: int) -> None:
    """Join pixels from ``first`` on to their like above and left. Labels start at ``offset``."""
    for pixel in range(first, offset + len(labels)):
        for other in pixel - 1 if pixel % width else -1, pixel - width:
            is_pair = other >= 0 and links[other] >= 0 and links[pixel] >= 0
            if is_pair and labels[other - offset] == labels[pixel - offset]:
                one, two = _root(links, other), _root(links, pixel)
                links[max(one, two)] = min(one, two)


@kernel()
def _number(
    links: np.ndarray, skips: np.ndarray, first: int, regions: np.ndarray, n_regions: int
) -> int:
    """Fill in some pixels' regions. A root's link becomes minus its region's number."""
    for index in range(len(skips)):
        if not skips[index]:
            root = _root(links, first + index)
            if links[root] >= 0:
                n_regions += 1
                links[root] = -n_regions
            regions[first + index] = -links[root]
    return n_regions
