"""Drawing that the displays share."""

from typing import Any

import numpy as np

from .._images import as_float, as_image

HOLE_COLOUR = "#7fb3d5"


def axes_or_new(ax: Any) -> Any:
    """Return the axes, or those of a new figure."""
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1] if ax is None else ax


def shaped(image: Any, estimator: Any) -> np.ndarray:
    """Return one image that an estimator takes, flat or not, with its height and width."""
    return np.reshape(image, estimator.image_shape_) if np.ndim(image) == 1 else as_image(image)


def tiled(pictures: np.ndarray, gap: int) -> np.ndarray:
    """Lay out (row, column, height, width, channels) pictures as one, with NaN between them."""
    tiles = np.pad(pictures, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=np.nan)
    return np.hstack(list(np.hstack(list(tiles))))[:-gap, :-gap]


def show_image(ax: Any, image: Any) -> Any:
    """Draw an image of any dtype and range, with pixel (y, x) from (x, y) to (x + 1, y + 1)."""
    pixels = as_float(as_image(image))
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    low, high = np.fmin.reduce(pixels, None), np.fmax.reduce(pixels, None)
    ax.set(xticks=[], yticks=[], facecolor=HOLE_COLOUR)
    scaled, extent = (pixels - low) / (high - low or 1), (0, pixels.shape[1], len(pixels), 0)
    return ax.imshow(scaled, "gray", vmin=0, vmax=1, extent=extent, interpolation="nearest")


def outline_boxes(ax: Any, boxes: np.ndarray, **style: Any) -> Any:
    """Draw (top, left, bottom, right) boxes."""
    from matplotlib.collections import LineCollection

    rings = boxes[:, [[1, 0], [3, 0], [3, 2], [1, 2], [1, 0]]]
    return ax.add_collection(LineCollection(list(rings), **style), autolim=False)


def write(ax: Any, x: float, y: float, text: Any, **style: Any) -> Any:
    """Write a user's label as it is, with no dollar sign read as mathematics."""
    return ax.text(x, y, str(text), parse_math=False, usetex=False, **style)
