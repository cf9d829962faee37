"""A coarse description of a whole picture, which a slight bend or dimming barely moves."""

import numpy as np
from scipy.interpolate import CubicSpline

CELLS = 6  # along a side
_SIDE = 24  # every picture is first brought to this size
_BRIGHTNESS = 0.3  # the weight of the tones as they are, beside those scaled for contrast


def _pooling(n_from: int, n_to: int, width: float) -> np.ndarray:
    """Return the matrix of Gaussian means that shortens a line. ``width`` is in new pixels."""
    places = (np.arange(n_from) + 0.5) * n_to / n_from
    weights = np.exp(-0.5 * ((places - np.arange(n_to)[:, None] - 0.5) / width) ** 2)
    return weights / weights.sum(1, keepdims=True)


def _resizing(length: int) -> np.ndarray:
    if length >= _SIDE:
        return _pooling(length, _SIDE, 0.4)
    places = np.clip((np.arange(_SIDE) + 0.5) * length / _SIDE - 0.5, 0, length - 1)
    return CubicSpline(np.arange(length), np.eye(length))(places)


def shrunk(images: np.ndarray) -> np.ndarray:
    """Bring (n, height, width, channels) pictures to the size that :func:`outlines` takes."""
    down, across = map(_resizing, images.shape[1:3])
    return np.moveaxis(down @ np.moveaxis(images, 3, 1) @ across.T, 1, 3)


def outlines(images: np.ndarray) -> np.ndarray:
    """Return (n, CELLS, CELLS, features): the roots of edge strengths by direction, and of tones.

    The pictures come from :func:`shrunk`, have no NaN, and run from about 0 to 1.
    """
    planes, pool = np.moveaxis(images, 3, 1), _pooling(_SIDE, CELLS, 0.55)
    dy, dx = np.gradient(planes.mean(1), axis=(1, 2))
    straight = [sign * a - np.abs(b) for a, b in ((dy, dx), (dx, dy)) for sign in (1, -1)]
    diagonal = [np.sqrt(2) * np.minimum(a, b) for a in (dy, -dy) for b in (dx, -dx)]
    edges = pool @ np.maximum(np.stack(straight + diagonal, 1), 0) @ pool.T
    tones = np.maximum(pool @ planes @ pool.T, 0)
    contrast = edges.mean((1, 2, 3), keepdims=True) / 0.03 + 1e-3
    strength = np.sqrt(np.mean(tones**2, (1, 2, 3), keepdims=True)) / 0.3 + 1e-3
    features = np.sqrt(edges / contrast), np.sqrt(tones / strength), _BRIGHTNESS * tones
    return np.moveaxis(np.concatenate(features, 1), 1, 3)
