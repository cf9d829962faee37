"""How well images fit any of several grammars, and whether they are pictures of that kind at all.

A probability mostly measures how plain an image is. Both measures here are taken against the
*ceiling*: what the image's cells would score under the emissions that suit them best.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._images import Images
from .._parallel import parallel_map
from .._state import saved_as
from .inference import chunk_scores, chunks_for, log_partitions, observed_shares
from .plane import Plane, read, take_in

_LEAST_PLAUSIBILITY = 0.01  # above 0, so that the likeliest class still comes first
_NOISE_MARGIN = 0.1  # how much nearer to real images than its median any noise may come
_RAMP = 0.25  # of the way from noise to the training images, after which an image is plausible
_CLEAR_RATIO = 1.5  # between noise and the training images, for a measure to tell them apart
_N_REFERENCES = 16
_SMOOTHEST_NOISE = 0.1


class Assessment(NamedTuple):
    """Images' log likelihoods, one column a grammar, and how well they fit the best.

    Attributes
    ----------
    deviance : ndarray
        The ceiling less the best log likelihood, as if the whole image were observed.
    fit : ndarray
        How much of the way from the mean log likelihood to the ceiling the best one goes.
    smoothness : ndarray
        The correlation of neighbouring pixels, which is about 0 for noise.
    is_blank : ndarray
        Whether all the known pixels are alike.
    """

    scores: np.ndarray
    deviance: np.ndarray
    fit: np.ndarray
    smoothness: np.ndarray
    is_blank: np.ndarray


def assess(
    grammars: Sequence[Plane], images: Images, n_jobs: int | None, progress: str | None = None
) -> Assessment:
    """Score images, and measure their fit."""
    offsets = log_partitions(grammars, images)
    tasks = [(grammars, offsets, *chunk) for chunk in chunks_for(grammars[0], images)]
    found = parallel_map(_assess_chunk, tasks, n_jobs, progress)
    return Assessment(*map(np.concatenate, zip(*found, strict=True)))


def _assess_chunk(grammars: Sequence[Plane], offsets: np.ndarray, images: Images) -> Assessment:
    taken, planes = take_in(grammars[0], images), grammars[0].planes
    readings = [read(plane, taken) for plane in planes]
    found, ceiling = chunk_scores(grammars, taken, readings), np.zeros(len(images))
    for plane, reading, by_view in zip(planes, readings, found.by_view, strict=True):
        views = reading.views.best(by_view.max(1))
        best_cells = plane.alphabet.best_scores(reading.cells.statistics[views])
        ceiling += plane.weight * (best_cells + reading.base[views])
    scores = found.totals - offsets
    possible = np.maximum(scores, -1e30)
    lead, deviance = possible.max(1) - possible.mean(1), np.maximum(ceiling - possible.max(1), 1e-9)
    deviance_of_all = deviance / np.maximum(observed_shares(taken), 1e-9)
    return Assessment(scores, deviance_of_all, lead / (lead + deviance), *_plainness(taken.pixels))


def _plainness(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's smoothness, and whether it is blank."""
    lowest, highest = (each.reduce(images, (1, 2)) for each in (np.fmin, np.fmax))
    n_known = np.maximum(np.sum(~np.isnan(images), (1, 2), keepdims=True), 1)
    centred = np.nan_to_num(images - np.nansum(images, (1, 2), keepdims=True) / n_known)
    pairs = (
        (centred[:, 1:], centred[:, :-1]),
        (centred[:, :, 1:], centred[:, :, :-1]),
        (centred, centred),
    )
    down, across, own = (np.einsum("nyxc,nyxc->n", *pair) for pair in pairs)
    smoothness = (down + across) / 2 / np.maximum(own, np.finfo(float).tiny)
    return smoothness, ~np.any(highest - lowest > 1e-12 * np.abs(highest), 1)


@saved_as("plausibility")
@dataclass(frozen=True)
class Plausibility:
    """Tells pictures like the training ones from blanks and noise.

    Each pair is the value of a measure for noise and for the training images. A measure that does
    not tell those apart is None.
    """

    deviances: tuple[float, float] | None = None
    fits: tuple[float, float] | None = None
    smoothnesses: tuple[float, float] | None = None
    typical_fit: float = 1.0
    knows_blanks: bool = True

    @classmethod
    def of(
        cls,
        grammars: Sequence[Plane],
        images: np.ndarray,
        are_figures: bool,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> "Plausibility":
        """Measure some training images, the same with their pixels shuffled, and even noise."""
        some = images[rng.permutation(len(images))[: 2 * _N_REFERENCES]]
        pixels = some[:_N_REFERENCES].reshape(min(len(some), _N_REFERENCES), -1, some.shape[3])
        shuffled = rng.permutation(pixels, axis=1).reshape(-1, *some.shape[1:])
        # Drawn by rank, so that the noise has the training images' own levels.
        levels = np.unique(some[~np.isnan(some)]) if np.isfinite(some).any() else np.zeros(1)
        even = np.concatenate(
            [levels[ranks] for ranks in _mirrored_ranks(len(levels), shuffled.shape, rng)]
        )
        real, *noises = (assess(grammars, batch, n_jobs) for batch in (some, shuffled, even))
        noise_deviance = (1 - _NOISE_MARGIN) * min(np.median(noise.deviance) for noise in noises)
        noise_fit = (1 + 3 * _NOISE_MARGIN) * max(np.median(noise.fit) for noise in noises)
        deviance, fit = float(np.median(real.deviance)), float(np.median(real.fit))
        smoothness, is_blank = _plainness(images)
        # Photographs vary too much for a poor fit to rule one out, unless it is rough too.
        least = float(smoothness[~is_blank].min(initial=1))
        if not are_figures and least < _SMOOTHEST_NOISE:
            return cls(typical_fit=fit, knows_blanks=bool(is_blank.any()))
        return cls(
            deviances=(float(noise_deviance), deviance)
            if noise_deviance > _CLEAR_RATIO * deviance
            else None,
            fits=(float(noise_fit), fit) if fit > _CLEAR_RATIO * noise_fit else None,
            smoothnesses=None if are_figures else (least / 3, least),
            typical_fit=fit,
            knows_blanks=bool(is_blank.any()),
        )

    def of_images(self, found: Assessment) -> np.ndarray:
        """Return 1 where any measure is well clear of noise, falling to nearly 0 for noise."""
        ramps = [
            (values - ends[0]) / (_RAMP * (ends[1] - ends[0]))
            for values, ends in (
                (found.deviance, self.deviances),
                (found.fit, self.fits),
                (found.smoothness, self.smoothnesses),
            )
            if ends
        ]
        plausibility = np.max(ramps, 0) if ramps else np.ones(len(found.fit))
        plausibility[found.is_blank] = self.knows_blanks
        return plausibility.clip(_LEAST_PLAUSIBILITY, 1)


def _mirrored_ranks(
    n_levels: int, shape: tuple[int, ...], rng: np.random.Generator
) -> list[np.ndarray]:
    """Return random ranks and their opposites, so that inverting the levels changes nothing."""
    ranks = rng.integers(n_levels, size=(-(-shape[0] // 2), *shape[1:]))
    return [ranks, n_levels - 1 - ranks]
