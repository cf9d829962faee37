"""Images moved onto their common reference, so that a part that sits a little off is no defect.

Images here are floats of shape (n, height, width, channels).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

from .._parallel import in_threads
from .._state import saved_as

SMALLEST_SIDE = 16  # smaller images are left where they are
_DETAIL = 3.0  # the blur, in pixels, that is taken off before images are compared
_ROUNDS = 2
_RELUCTANCE = 0.7  # what a shift must gain, as a share of the mismatch that it leaves
_VALUES_AT_ONCE = 2**16


def mean_image(images: np.ndarray) -> np.ndarray:
    """Return the mean of what is observed at each pixel, or NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(images, 0) / np.sum(~np.isnan(images), 0)


def filled(images: np.ndarray) -> np.ndarray:
    """Replace NaN by a local mean of the known pixels, which fades to 0 far from any."""
    is_hole = np.isnan(images)
    out = np.where(is_hole, 0, images)
    for k in np.flatnonzero(is_hole.any((1, 2, 3))):
        total, weight = 0.0, 1e-5
        for blur, share in (0.7, 1), (3, 1e-2):
            total += share * gaussian_filter(out[k], (blur, blur, 0))
            weight += share * gaussian_filter(1.0 - is_hole[k], (blur, blur, 0))
        out[k] = np.where(is_hole[k], total / weight, out[k])
    return out


def moved(images: np.ndarray, shifts: np.ndarray, mode: str = "constant") -> np.ndarray:
    """Move each image by whole (rows, columns). What enters is NaN, or else as ``np.pad`` says."""
    reach, (height, width) = int(np.abs(shifts).max()), images.shape[1:3]
    options = {"constant_values": np.nan} if mode == "constant" else {}
    margins = (0, 0), (reach, reach), (reach, reach), (0, 0)
    padded = np.pad(images, margins, mode, **options)  # type: ignore[call-overload]
    corners = zip(padded, reach - shifts, strict=True)
    return np.stack([image[y : y + height, x : x + width] for image, (y, x) in corners])


@saved_as("registration")
@dataclass(frozen=True)
class Registration:
    """The fine detail of the reference image, which others are matched to."""

    detail: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray, n_jobs: int | None = 1) -> "Registration":
        """Start from the most typical image, and go on to the mean of the matched ones."""
        details = _by_piece(_details, images, n_jobs)
        distances = np.sum((details - details.mean(0)) ** 2, (1, 2, 3))
        lengths = np.sum(details**2, (1, 2, 3)) + np.finfo(float).tiny
        registration = cls(details[np.argmin(distances / lengths)])
        for _ in range(_ROUNDS):
            shifts = _by_piece(registration._best_shifts, details, n_jobs)
            shifts -= np.median(shifts, 0).astype(int)
            registration = cls(np.nan_to_num(mean_image(moved(details, shifts))))
        return registration

    def shifts(self, images: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Return the (rows, columns) by which to move each image."""
        return _by_piece(lambda some: self._best_shifts(_details(some)), images, n_jobs)

    def apply(self, images: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Move each image onto the reference."""
        return moved(images, self.shifts(images, n_jobs))

    def _best_shifts(self, details: np.ndarray) -> np.ndarray:
        side = min(details.shape[1:3])
        reach = min(max(6, side // 32), side // 6)
        inner = self.detail[reach:-reach, reach:-reach]
        shifts, has_detail = np.zeros((len(details), 2), int), details.any((1, 2, 3))
        if side < SMALLEST_SIDE or not (inner.any() and has_detail.any()):
            return shifts
        details = details[has_detail]
        products = sum(
            fftconvolve(details[..., k], inner[None, ::-1, ::-1, k], "valid", axes=(1, 2))
            for k in range(inner.shape[2])
        )
        sums = np.pad(np.sum(details**2, -1).cumsum(1).cumsum(2), ((0, 0), (1, 0), (1, 0)))
        for size in inner.shape[:2]:
            sums = (sums[:, size:] - sums[:, :-size]).mT
        sums += 1e-6 * sums.max((1, 2), keepdims=True)
        likeness = products / np.sqrt(sums * np.sum(inner**2))
        # Staying put wins unless a shift is clearly better, as none is for a texture.
        likeness[:, reach, reach] += _RELUCTANCE * (1 - likeness.max((1, 2)))
        best = likeness.reshape(len(details), -1).argmax(1)
        shifts[has_detail] = reach - np.column_stack(np.unravel_index(best, likeness.shape[1:]))
        return shifts


def _by_piece(
    work: Callable[[np.ndarray], np.ndarray], images: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Work through a few images at a time. Ctrl-C is heard between the pieces."""
    step = max(_VALUES_AT_ONCE // images[0].size, 1)
    pieces = np.split(images, range(step, len(images), step))
    return np.concatenate(in_threads([partial(work, piece) for piece in pieces], n_jobs))


def _details(images: np.ndarray) -> np.ndarray:
    known, blur = np.where(is_known := ~np.isnan(images), images, 0), (0, _DETAIL, _DETAIL, 0)
    means = gaussian_filter(known, blur)
    if (is_holed := ~is_known.all((1, 2, 3))).any():
        means[is_holed] /= gaussian_filter(is_known[is_holed] * 1.0, blur) + 1e-9
    return ((known - means) * is_known).round(9)
