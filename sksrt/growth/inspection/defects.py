"""Made-up faults, which show how far each view of some good images can be trusted.

Images here are floats of shape (n, height, width, channels), from about 0 to 1.
"""

import numpy as np

from ..distortion import Warp

_FAINTEST, _STRONGEST = 0.08, 0.4
_LEAST_BEND, _MOST_BEND, _SHADING = 0.15, 2.0, 0.1


def marked(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one dark or light scratch or spot on each image."""
    shape, out = images.shape[1:3], images.copy()
    for image in out:
        y, x = np.indices(shape) - (rng.uniform(0.15, 0.85, 2) * shape)[:, None, None]
        turn, (width, length) = rng.uniform(0, np.pi), np.exp(rng.uniform([-0.4, 0.4], [0.7, 2.3]))
        across, along = y * np.cos(turn) + x * np.sin(turn), x * np.cos(turn) - y * np.sin(turn)
        strength = rng.choice([-1, 1]) * _FAINTEST * (_STRONGEST / _FAINTEST) ** rng.random()
        image += (
            strength * np.exp(-0.5 * ((across / width) ** 2 + (along / length) ** 2))[..., None]
        )
    return out


def misshapen(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bend and shade each image, from a little to so much that it is of another kind."""
    strengths = np.geomspace(_LEAST_BEND, _MOST_BEND, len(images))
    warps = (Warp(strength, np.nan, False) for strength in strengths)
    bent = np.concatenate([warp.distort(images[[k]], rng) for k, warp in enumerate(warps)])
    down, across = (np.cos(np.outer(np.linspace(0, np.pi, n), range(4))) for n in images.shape[1:3])
    shading = down @ rng.normal(0, _SHADING, (len(images), 4, 4)) @ across.T
    return bent * np.exp(strengths[:, None, None] * shading)[..., None]
