"""The levels that a channel uses, and the header that tells them to a decoder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ..forest import bands

MOST_LEVELS = 2**20
N_LENGTHS, LENGTH_PRIOR = 64, 1 / 16  # of the adaptive code for a header's numbers
_LARGEST = 2**52


@dataclass(frozen=True)
class Levels:
    """A channel's symbols: its levels in rising order, and one more if pixels are missing."""

    values: np.ndarray
    n_wild: tuple[int, int]  # how many of the lowest and highest levels predict nothing
    has_missing: bool

    @property
    def n_symbols(self) -> int:
        """The number of symbols."""
        return len(self.values) + self.has_missing

    @cached_property
    def tame_values(self) -> np.ndarray:
        """Each symbol's level, or NaN if it is wild or missing."""
        tame = np.full(self.n_symbols, np.nan)
        kept = slice(self.n_wild[0], len(self.values) - self.n_wild[1])
        tame[kept] = self.values[kept]
        return tame

    @cached_property
    def unit(self) -> float:
        """The usual step from one level to the next."""
        steps = np.diff(self.tame_values)
        return float(np.nanmedian(steps)) if np.isfinite(steps).any() else 1.0

    def symbols(self, pixels: np.ndarray) -> np.ndarray:
        """Return the symbols of some pixels. NaN sorts last."""
        return np.searchsorted(self.values, pixels.astype(float))

    def edges(self) -> np.ndarray:
        """Return where each symbol's share of the axis starts, and where the last one's ends."""
        tame = self.tame_values[~np.isnan(self.tame_values)]
        tame = tame if len(tame) else np.zeros(1)
        far = 4 * (np.ptp(tame) + self.unit)
        below = tame[0] - far * np.arange(self.n_wild[0], 0, -1)
        above = tame[-1] + far * np.arange(1, self.n_wild[1] + self.has_missing + 1)
        centres = np.concatenate([below, tame, above])[-self.n_symbols :]
        return np.concatenate([[-np.inf], (centres[1:] + centres[:-1]) / 2, [np.inf]])

    @classmethod
    def of(cls, plane: np.ndarray, fence: tuple[float, float]) -> "Levels":
        """List a channel's levels, with every step between them if that takes fewer bits."""
        values, counts, has_missing = _count_levels(plane)

        def among(values: np.ndarray) -> "Levels":
            n_wild = int(np.sum(values < fence[0])), int(np.sum(values > fence[1]))
            return cls(values, n_wild, has_missing)

        used, step = among(values), _common_step(values)
        if len(values) < 3 or np.ptp(values) / step >= MOST_LEVELS:
            return used
        every = among(np.arange(values[0], values[-1] + step / 2, step))
        widths = np.minimum((values[2:] - values[:-2]) / 2, 4 * used.unit) / step
        saving = counts[1:-1] @ np.log2(widths) - header_bits(used.numbers())
        return used if saving > -header_bits(every.numbers()) or sum(used.n_wild) else every

    def numbers(self) -> np.ndarray:
        """Return the header, as whole numbers from 0 up."""
        first, step = int(self.values[0]) if len(self.values) else 0, _common_step(self.values)
        gaps = np.diff(self.values).astype(np.int64) // step - 1
        folded = 2 * first if first >= 0 else -2 * first - 1
        fields = [len(self.values), folded, step - 1, *self.n_wild, self.has_missing, gaps.any()]
        return np.array([*fields, *gaps[: len(gaps) * gaps.any()]], np.int64)

    @classmethod
    def from_numbers(cls, numbers: Iterator[int]) -> "Levels":
        """Read a header, and no further."""
        count, folded, step, n_low, n_high, has_missing, has_gaps = (
            next(numbers) for _ in range(7)
        )
        gaps = [next(numbers) + 1 if has_gaps else 1 for _ in range(count - 1)]
        first = -(folded + 1) // 2 if folded % 2 else folded // 2
        values = first + (step + 1.0) * np.cumsum([0, *gaps])[:count]
        return cls(values, (n_low, n_high), bool(has_missing))


def header_bits(numbers: np.ndarray) -> float:
    """Price some numbers: each one's length in bits by an adaptive code, then its other bits."""
    lengths = np.frexp(numbers)[1]
    counts, total = np.bincount(lengths) + LENGTH_PRIOR, N_LENGTHS * LENGTH_PRIOR
    nats = gammaln(total + len(numbers)) - gammaln(total)
    nats -= np.sum(gammaln(counts) - gammaln(LENGTH_PRIOR))
    return float(nats / np.log(2) + np.maximum(lengths - 1, 0).sum())


def _common_step(values: np.ndarray) -> int:
    return max(int(np.gcd.reduce(np.diff(values).astype(np.int64))), 1)


def _count_levels(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    values: np.ndarray = np.empty(0)
    counts: np.ndarray = np.empty(0)
    for rows in bands(*plane.shape):
        found, times = np.unique(plane[rows].astype(float), return_counts=True)
        values, places = np.unique(np.append(values, found), return_inverse=True)
        counts, known = np.bincount(places, np.append(counts, times)), ~np.isnan(values)
        if np.any(values[known] % 1) or np.any(np.abs(values) > _LARGEST):
            raise ValueError(
                "A code length needs whole grey levels of up to 52 bits, but this image has "
                f"{plane.dtype} values from {values[0]:g} to {values[known][-1]:g} that are not. "
                "Use score_samples for real values."
            )
        if len(values) > MOST_LEVELS:
            raise ValueError(f"The image is past the limit of {MOST_LEVELS:,} distinct levels.")
    return values[known], counts[known], not known.all()
