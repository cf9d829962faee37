"""The hidden angle: a grammar lies on a figure however it is turned."""

from dataclasses import dataclass

import numpy as np

from .._resampling import turn
from .._state import saved_as
from ..emissions.features.bands import mixed
from .figures import ink_of
from .frames import Frame, Views

STEP = 45  # the most degrees between views; copies are turned to cover what lies between


@saved_as("turning frame")
@dataclass(frozen=True, eq=False)
class TurningFrame(Frame):
    """Each image's first view in an ``upright`` frame, turned by up to ``most`` degrees.

    ``band`` holds the channels' weights in the grey.
    """

    upright: Frame
    most: float
    band: np.ndarray

    @property
    def has_clutter(self) -> bool:
        """Whether the images hold scraps beside their figures."""
        return self.upright.has_clutter

    def views(self, images: np.ndarray) -> Views:
        """Return every angle that the grammar may lie at."""
        straight, n_steps = self.upright.views(images), int(np.ceil(self.most / STEP))
        turns = np.array(sorted(np.linspace(-self.most, self.most, 2 * n_steps + 1), key=abs))
        anchors = np.zeros(len(images))
        if self.most > 180 - STEP / 2:  # any angle will do, so start from one that the figure gives
            turns, anchors = turns[:-1], _upright_turns(straight.pixels[: len(images)], self.band)
        image, degrees = (
            np.tile(np.arange(len(images)), len(turns)),
            (turns[:, None] + anchors).ravel(),
        )
        return Views(
            turn(straight.pixels[image], degrees), straight.boxes.take(image), image, degrees
        )

    def likeliest(self, images: np.ndarray) -> np.ndarray:
        """Return each image as it lies."""
        return self.upright.likeliest(images)


def _upright_turns(images: np.ndarray, band: np.ndarray) -> np.ndarray:
    """Return the clockwise turn that stands the long axis of each image's ink upright."""
    ink = ink_of(mixed(images, band)) + 1e-12
    down, across = np.indices(ink.shape[1:])
    places = down + 1j * across
    centres = np.sum(ink * places, (1, 2), keepdims=True) / ink.sum((1, 2), keepdims=True)
    return np.angle(np.sum(ink * (places - centres) ** 2, (1, 2)), deg=True) / 2
