"""A quick look at whether figures move or turn, by the nearest neighbours of their thumbnails.

It only nominates a pose. The choice then rehearses it against the plain one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._resampling import resize, turn
from ..grammar.figure_frame import FigureFrame
from ..grammar.figures import THUMBNAIL, ink_sides, thumbnail_rows
from ..grammar.frames import Frame
from ..learning.training_set import TrainingSet

_TURNS, _TURN_STEP = (45, 90, 180), 15  # in degrees
_MOST_IMAGES = 200
_PLAIN_SHARE = 0.5  # of the images, for a figure to be looked for at all
_NOMINEE_SHARE, _NOMINEE_MARGIN = 0.85, 3  # of the plainest pose's misses, and in images
_TURNING_SHARE = 0.75  # of the upright misses; some turn helps any figures a little


class Pose(NamedTuple):
    """Whether figures are boxed, their largest turn, and how many images' neighbours then miss."""

    is_boxed: bool
    turn: float
    n_misses: float


def nominate(training: TrainingSet, boxings: list[bool], turn: float | None) -> list[Pose]:
    """Return the plainest pose, and any that may beat it. A ``turn`` of None is left open."""
    if len(boxings) > 1 and not _show_figures(training):
        boxings = [False]
    if not training.survey.has_room_for_shapes or (len(boxings) == 1 and turn is not None):
        return [Pose(boxings[0], turn or 0.0, 0)]
    poses = []
    for is_boxed in boxings:
        frame = figure_frame(training, THUMBNAIL, turn != 0) if is_boxed else Frame(THUMBNAIL)
        ranges = [0, *_TURNS] if turn is None else [round(turn)]
        least, *by_range = _misses(training, frame, ranges)
        poses.append(Pose(is_boxed, turn or 0.0, least.sum()))
        turning = None
        for most, misses in zip(ranges[1:], by_range, strict=True):
            if _is_better(misses, least):
                turning, least = Pose(is_boxed, float(most), misses.sum()), misses
        if turning and turning.n_misses < _TURNING_SHARE * poses[-1].n_misses:
            poses.append(turning)
    plainest, *others = poses
    fewest = min(pose.n_misses for pose in poses)
    share = 1 if training.survey.has_plain_ground else _NOMINEE_SHARE
    bound = min(share * plainest.n_misses, fewest / _NOMINEE_SHARE) + _NOMINEE_MARGIN
    return [plainest, *(pose for pose in others if pose.n_misses < bound)]


def figure_frame(training: TrainingSet, shape: tuple[int, ...], turns: bool) -> FigureFrame:
    """Return the frame that finds the training figures best: among clutter, or in all the ink."""
    frame = training.once(("figure frame", turns), lambda: _best_figure_frame(training, turns))
    return replace(frame, shape=shape)


def _best_figure_frame(training: TrainingSet, turns: bool) -> FigureFrame:
    survey, frames = training.survey, []
    for among_clutter in False, True:
        frame = FigureFrame(THUMBNAIL, survey.band, among_clutter, keeps_proportions=turns)
        sizes = frame.sizes(survey.probe)
        typical, spread = float(np.median(sizes)), float(np.log(sizes).std())
        frames.append(replace(frame, typical_size=typical, size_spread=spread))
    whole, blob = (_misses(training, frame, [180 * turns])[0] for frame in frames)
    return frames[_is_better(blob, whole)]


def _show_figures(training: TrainingSet) -> bool:
    survey = training.survey
    return bool(np.mean(ink_sides(survey.probe @ survey.band) != 0) >= _PLAIN_SHARE)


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
    n_steps = max(ranges) // _TURN_STEP
    angles = _TURN_STEP * np.array(sorted(range(-n_steps, n_steps + 1), key=abs))
    greys = (views @ training.survey.band)[..., None]
    turned = turn(np.concatenate([greys] * len(angles)), np.repeat(angles, len(rows)))
    by_angle = thumbnail_rows(turned).reshape(len(angles), len(rows), -1)
    products = by_angle @ by_angle[0].T - 2 * np.eye(len(rows))
    likeness = np.array([products[np.abs(angles) <= most].max(0) for most in ranges])
    nearest = np.argsort(-likeness.round(9), -1, kind="stable")[..., :3]
    return np.mean(labels[nearest] != labels[:, None], -1)
