"""Images moved onto their common reference, so that a part that sits a little off is no defect.

Images here are floats of shape (n, height, width, channels).
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

from .._state import saved_as

SMALLEST_SIDE = 16  # smaller images are left where they are
_DETAIL = 3.0  # the blur, in pixels, that is taken off before images are compared
_ROUNDS = 2
_RELUCTANCE = 0.7  # what a shift must gain, as a share of the mismatch that it leaves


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
    def of(cls, images: np.ndarray) -> "Registration":
        """Start from the most typical image, and go on to the mean of the matched ones."""
        details = _details(images)
        distances = np.sum((details - details.mean(0)) ** 2, (1, 2, 3))
        lengths = np.sum(details**2, (1, 2, 3)) + np.finfo(float).tiny
        registration = cls(details[np.argmin(distances / lengths)])
        for _ in range(_ROUNDS):
            shifts = np.array([registration._best_shift(detail) for detail in details])
            shifts -= np.median(shifts, 0).astype(int)
            registration = cls(np.nan_to_num(mean_image(moved(details, shifts))))
        return registration

    def shifts(self, images: np.ndarray) -> np.ndarray:
        """Return the (rows, columns) by which to move each image."""
        return np.array([self._best_shift(detail) for detail in _details(images)])

    def apply(self, images: np.ndarray) -> np.ndarray:
        """Move each image onto the reference."""
        return moved(images, self.shifts(images))

    def _best_shift(self, detail: np.ndarray) -> np.ndarray:
        side = min(detail.shape[:2])
        reach = min(max(6, side // 32), side // 6)
        inner = self.detail[reach:-reach, reach:-reach]
        if side < SMALLEST_SIDE or not (inner.any() and detail.any()):
            return np.zeros(2, int)
        products = sum(
            fftconvolve(detail[..., k], inner[::-1, ::-1, k], "valid")
            for k in range(inner.shape[2])
        )
        sums = np.pad(np.sum(detail**2, -1).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        for size in inner.shape[:2]:
            sums = (sums[size:] - sums[:-size]).T
        likeness = products / np.sqrt((sums + 1e-6 * sums.max()) * np.sum(inner**2))
        # Staying put wins unless a shift is clearly better, as none is for a texture.
        likeness[reach, reach] += _RELUCTANCE * (1 - likeness.max())
        return reach - np.array(np.unravel_index(likeness.argmax(), likeness.shape))


def _details(images: np.ndarray) -> np.ndarray:
    details, blur = np.empty_like(images), (_DETAIL, _DETAIL, 0)
    for detail, image in zip(details, images, strict=True):  # Ctrl-C is heard between them
        known = np.where(is_known := ~np.isnan(image), image, 0)
        weight = 1.0 if is_known.all() else gaussian_filter(is_known * 1.0, blur) + 1e-9
        detail[:] = ((known - gaussian_filter(known, blur) / weight) * is_known).round(9)
    return details
