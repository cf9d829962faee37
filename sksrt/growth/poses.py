"""A quick look at whether figures move or turn, by the nearest neighbours of their thumbnails.

It only nominates a pose. The choice then rehearses it against the plain one.
"""

from dataclasses import replace

import numpy as np

from .._resampling import resize, turn
from ..emissions.features.bands import principal_bands
from ..grammar.figure_frame import FigureFrame
from ..grammar.figures import THUMBNAIL, ink_sides, thumbnail_rows
from ..grammar.frames import Frame
from ..learning.training_set import TrainingSet

_TURNS, _TURN_STEP = (45, 90, 180), 15  # in degrees
_MOST_IMAGES = 200
_PLAIN_SHARE = 0.5  # of the images, for a figure to be looked for at all


def figure_frame(training: TrainingSet, shape: tuple[int, ...], turns: bool) -> FigureFrame:
    """Return the frame that finds the training figures best: among clutter, or in all the ink."""
    probe, frames = training.survey.probe, []
    for among_clutter in False, True:
        frame = FigureFrame(
            shape, principal_bands(probe, 1)[:, 0], among_clutter, keeps_proportions=turns
        )
        frames.append(replace(frame, typical_size=float(np.median(frame.sizes(probe)))))
    whole, blob = (_misses(training, frame, [180 * turns])[0] for frame in frames)
    return frames[_is_better(blob, whole)]


def may_move(training: TrainingSet) -> bool:
    """Tell whether the images show figures on a plain ground, which a box might frame better."""
    survey = training.survey
    if not survey.has_room_for_shapes:
        return False
    grey = survey.probe @ principal_bands(survey.probe, 1)[:, 0]
    return bool(np.mean(ink_sides(grey) != 0) >= _PLAIN_SHARE)


def likeliest_turn(training: TrainingSet, moves: bool) -> float:
    """Return the smallest range of turns that clearly helps to match the images, or 0."""
    frame = figure_frame(training, THUMBNAIL, turns=True) if moves else Frame(THUMBNAIL)
    best, (least, *by_range) = 0.0, _misses(training, frame, [0, *_TURNS])
    for most, misses in zip(_TURNS, by_range, strict=True):
        if _is_better(misses, least):
            best, least = float(most), misses
    return best


def _is_better(misses: np.ndarray, than: np.ndarray) -> bool:
    """Tell whether fewer images miss, by more than one standard error."""
    gains = than - misses
    return bool(gains.sum() > np.sqrt(np.sum(gains**2)))


def _misses(training: TrainingSet, frame: Frame, ranges: list[int]) -> np.ndarray:
    """Return, by range of turns and image, the share of its three nearest of another class."""
    held = training.held_out
    rows = np.argsort(held.ranks, kind="stable")[:_MOST_IMAGES]
    if held.is_lone[rows].all():
        return np.zeros((len(ranges), len(rows)))
    views, labels = resize(frame.likeliest(held.images[rows]), THUMBNAIL), held.labels[rows]
    angles = np.array(sorted(range(-max(ranges), max(ranges) + 1, _TURN_STEP), key=abs))
    turned = turn(np.concatenate([views] * len(angles)), np.repeat(angles, len(rows)))
    by_angle = thumbnail_rows(turned).reshape(len(angles), len(rows), -1)
    products = by_angle @ by_angle[0].T - 2 * np.eye(len(rows))
    likeness = np.array([products[np.abs(angles) <= most].max(0) for most in ranges])
    nearest = np.argsort(-likeness.round(9), -1, kind="stable")[..., :3]
    return np.mean(labels[nearest] != labels[:, None], -1)
