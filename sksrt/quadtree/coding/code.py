"""The code for a whole image: a header for each channel, then the channels' pixels in turn."""

import numpy as np
from scipy.special import stdtr

from ..forest import bands
from ..model import Model
from ..sequential import Mixtures, SequentialPass
from ..wild import fence_for
from .context import N_BLOCKS
from .levels import Levels, header_bits
from .refiner import ESCAPE, Refiner

_PIXELS_AT_ONCE = 2**13
_LARGEST_BLOCK = 32  # the refiner's own regression does the work of larger ones
_BITS = Levels(np.array([0.0, 1.0]), (0, 0), False)


class Rounder:
    """The published code: the quadtrees' prediction as it is, rounded to a channel's levels."""

    def __init__(self, levels: Levels) -> None:
        self._edges = levels.edges()

    def predict(self, mixtures: Mixtures) -> np.ndarray:
        """Return the probability of every symbol at the next pixel."""
        return self._chances(np.arange(len(self._edges) - 1), mixtures)

    def observe(self, symbols: np.ndarray, mixtures: Mixtures) -> float:
        """Return the log probability of the next symbols."""
        return float(np.log(self._chances(symbols, mixtures)).sum())

    def _chances(self, symbols: np.ndarray, mixtures: Mixtures) -> np.ndarray:
        weights, locations, scales, dofs = mixtures
        ends = (self._edges[[symbols, symbols + 1]][..., None] - locations) / scales
        low, high = stdtr(dofs, ends, out=np.zeros(ends.shape), where=weights > 1e-12)
        return (1 - ESCAPE) * np.sum(weights * (high - low), 1) + ESCAPE / (len(self._edges) - 1)


class PixelCode:
    """The probabilities that an encoder and a decoder share, once both know the header.

    Parameters
    ----------
    model : Model
        The prior.
    shape : tuple of int
        The image's (height, width, channels).
    is_refined : bool
        Whether to refine the quadtrees' predictions.
    """

    def __init__(self, model: Model, shape: tuple[int, ...], is_refined: bool) -> None:
        n_levels = max(model.n_levels(_LARGEST_BLOCK, 1), N_BLOCKS) if is_refined else None
        self._sequence, self._shape = SequentialPass(model, shape, n_levels), shape
        self._is_refined = is_refined
        self._refiner: Refiner | None = None

    def begin_channel(self, levels: Levels, is_known: bool) -> None:
        """Start the next channel. One that the header tells in full only informs later ones."""
        self._levels = levels
        self._coder: Refiner | Rounder | None = None if is_known else Rounder(levels)
        if self._is_refined and not is_known:
            self._coder = self._refiner = Refiner(levels, self._shape, self._refiner)

    def predict(self) -> np.ndarray:
        """Return the probability of every symbol at the next pixel of a channel not yet known."""
        assert self._coder is not None
        return self._coder.predict(self._sequence.predict())

    def observe(self, symbols: np.ndarray) -> float:
        """Read the channel's next symbols, and return their cost in bits."""
        mixtures = self._sequence.observe(self._levels.tame_values[symbols])
        return 0.0 if self._coder is None else -self._coder.observe(symbols, mixtures) / np.log(2)


def read_channels(model: Model, image: np.ndarray) -> list[tuple[Levels, int]]:
    """Return each channel's levels, and how far back an equal channel lies, or 0 if none does."""
    if image.dtype == bool:
        return [(_BITS, 0)] * image.shape[2]
    fence, cuts = fence_for(image, model.value_range), bands(*image.shape[:2])

    def are_equal(one: int, other: int) -> bool:
        pairs = ((image[rows, :, one], image[rows, :, other]) for rows in cuts)
        return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)

    channels: list[tuple[Levels, int]] = []
    for channel in range(image.shape[2]):
        back = next((k for k in range(1, channel + 1) if are_equal(channel, channel - k)), 0)
        channels.append(
            (channels[-back][0] if back else Levels.of(image[..., channel], fence), back)
        )
    return channels


def header_of(channels: list[tuple[Levels, int]]) -> np.ndarray:
    """Return the numbers that tell a decoder about the channels."""
    return np.hstack([[back] if back else [0, *levels.numbers()] for levels, back in channels])


def code_length(model: Model, image: np.ndarray, is_refined: bool) -> float:
    """Return the bits that an ideal arithmetic coder would spend on an image."""
    channels, code = read_channels(model, image), PixelCode(model, image.shape, is_refined)
    bits = 0.0 if image.dtype == bool else header_bits(header_of(channels))
    step = max(_PIXELS_AT_ONCE // image.shape[1], 1)
    for channel, (levels, back) in enumerate(channels):
        code.begin_channel(levels, is_known=back > 0 or levels.n_symbols == 1)
        for top in range(0, len(image), step):
            bits += code.observe(levels.symbols(image[top : top + step, :, channel].ravel()))
    return float(bits)
