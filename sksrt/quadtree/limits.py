"""The largest images that the model takes."""

import math

from .._images import Images
from .model import LARGEST_CELL

MOST_CELLS = 2**24  # 16,384 × 16,384 pixels, in smallest blocks of 4 × 4
LONGEST_SIDE = 2**16
MOST_VALUES = 2**30  # in one image
MOST_CHANCES = 2**31  # in its probabilities of textures


def check_sizes(images: Images, min_block_size: int) -> None:
    """Refuse some images if any is too large."""
    for image in images if isinstance(images, list) else images[:1]:
        check_size(image.shape, min_block_size)


def check_size(shape: tuple[int, ...], min_block_size: int, n_textures: int = 0) -> None:
    """Refuse an image of shape (height, width, channels) that is too large."""
    n_pixels, most = math.prod(shape[:2]), MOST_CELLS * min(min_block_size, LARGEST_CELL) ** 2
    limits = {
        f"{most:,} pixels for min_block_size={min_block_size}": n_pixels > most,
        f"{LONGEST_SIDE:,} pixels a side": max(shape[:2]) > LONGEST_SIDE,
        f"{MOST_VALUES:,} values": math.prod(shape) > MOST_VALUES,
        f"{MOST_CHANCES:,} pixels times textures": n_pixels * n_textures > MOST_CHANCES,
    }
    for limit, is_passed in limits.items():
        if is_passed:
            raise ValueError(
                f"An image of shape {shape} is past the limit of {limit}. Cut it into pieces."
            )
