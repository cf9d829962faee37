"""Images whose regions are known."""

import numpy as np
from scipy.signal import lfilter
from skimage import data

from sksrt import QuadtreeARSegmenter

_Y, _X = np.indices((200, 200))
DISC = np.hypot(_Y - 95, _X - 105) < 65
WEDGES = (_X + _Y > 150).astype(int) + (_X + _Y > 150) * (_X > _Y)


def disc_of_stripes(seed, shape):
    """Noise smoothed across, with a disc of noise smoothed down."""
    noise, (y, x) = np.random.default_rng(seed).normal(size=shape), np.indices(shape[:2])
    disc = np.hypot(y - shape[0] / 2, x - shape[1] / 2) < shape[0] / 3
    image = lfilter([1], [1, -0.7], noise, axis=1)
    image[disc] = lfilter([1], [1, -0.7], noise, axis=0)[disc]
    return image, disc


def real_mosaic(corner=0):
    """Brick, grass and gravel of one mean and contrast, laid out as ``WEDGES``."""
    crops = [each()[corner:, corner:][:200, :200] for each in (data.brick, data.grass, data.gravel)]
    return np.choose(WEDGES, [(crop - crop.mean()) / crop.std() for crop in crops])


def found_in(image, **parameters):
    return QuadtreeARSegmenter(**parameters).fit([image]).segment(image).textures
