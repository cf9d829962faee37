"""The length of the Bayes code for an image of whole grey levels."""

import numpy as np

from .model import Model
from .sequential import SequentialPass


def top_level_of(image: np.ndarray) -> int:
    """Return the highest level of the image's format: 1, 8 or 16 bits."""
    low, high = image.min(), image.max()
    if low < 0 or high > 65535 or (image.dtype.kind == "f" and (image != image.round()).any()):
        raise ValueError(
            "A code length needs whole grey levels from 0 to 65535, but this image has "
            f"{image.dtype} values from {low:g} to {high:g}. Use score_samples for real values."
        )
    if image.dtype == bool:
        return 1
    return 65535 if high > 255 or image.dtype == np.uint16 else 255


def code_length(model: Model, image: np.ndarray) -> float:
    """Return the bits that an ideal arithmetic coder would spend on an image."""
    sequence = SequentialPass(model, image.shape, top_level_of(image))
    nats = sum(sequence.observe(plane.ravel()) for plane in np.moveaxis(image, 2, 0))
    return float(-nats / np.log(2))
