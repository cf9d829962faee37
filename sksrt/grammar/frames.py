"""Where in an image a grammar's own rectangle lies: over all of it, or on a figure in it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._resampling import Boxes, resize
from .._state import saved_as
from .figures import thumbnail_rows

_REFERENCES, _ALIGNMENT_STEPS = 12, 3


class Views(NamedTuple):
    """Boxes that a grammar may fill, each resampled to its shape.

    Every image has as many views. The first of each come first, in order, then the second of each.
    ``degrees`` is how far each was turned clockwise after it was resampled.
    """

    pixels: np.ndarray
    boxes: Boxes
    image: np.ndarray
    degrees: np.ndarray

    @classmethod
    def whole(cls, images: np.ndarray, shape: tuple[int, ...]) -> "Views":
        """Return one view of all of each image."""
        n_images = len(images)
        return cls(
            resize(images, shape), Boxes.whole(images), np.arange(n_images), np.zeros(n_images)
        )

    @property
    def n_each(self) -> int:
        """The number of views of an image. All are equally likely before it is read."""
        return len(self.image) // (self.image[-1] + 1)

    def by_image(self, values: np.ndarray) -> np.ndarray:
        """Split the first axis into (view, image)."""
        return values.reshape(self.n_each, -1, *values.shape[1:])

    def log_sums(self, scores: np.ndarray) -> np.ndarray:
        """Sum each image's probabilities over its views, which lie along the first axis."""
        return np.logaddexp.reduce(self.by_image(scores))

    def posterior(self, scores: np.ndarray) -> np.ndarray:
        """Return each view's probability, given its image."""
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(np.exp(scores - self.log_sums(scores)[self.image]), nan=1)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """Return the view of each image that has the highest score."""
        return self.of_each(self.by_image(scores).argmax(0))

    def of_each(self, choices: np.ndarray) -> np.ndarray:
        """Return where each image's chosen view is."""
        return choices * len(choices) + np.arange(len(choices))


@saved_as("frame")
@dataclass(frozen=True, eq=False)
class Frame:
    """The grammar covers the whole image, which is resampled to its ``shape``.

    Attributes
    ----------
    shape : (int, int)
    ground : ndarray, optional
        The emission of all training pixels together. With it, a view scores by how much better the
        grammar describes it, so that views of different pixels can be compared.
    """

    shape: tuple[int, ...]
    ground: np.ndarray | None = field(default=None, kw_only=True)

    @property
    def has_clutter(self) -> bool:
        """Whether the images hold scraps beside their figures."""
        return False

    def views(self, images: np.ndarray) -> Views:
        """Return every box that the grammar may fill."""
        return Views.whole(images, self.shape)

    def likeliest(self, images: np.ndarray) -> np.ndarray:
        """Return the first view of each image."""
        return resize(images, self.shape)

    def aligned(self, images: np.ndarray) -> np.ndarray:
        """Return the view of each of a class's images that is most like the others'."""
        views = self.views(images)
        if views.n_each == 1:
            return views.pixels
        rows = views.by_image(thumbnail_rows(views.pixels))
        to_references = rows @ rows[0, :_REFERENCES].T
        choices = to_references[..., to_references.max(0).sum(0).argmax()].argmax(0)
        for _ in range(_ALIGNMENT_STEPS):
            chosen = rows[choices, np.arange(len(images))]
            choices = np.einsum("vnk,nk->vn", rows, chosen.sum(0) - 0.9 * chosen).argmax(0)
        return views.pixels[views.of_each(choices)]
