"""Scores of training images under grammars that have not seen them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._parallel import chunk_slices, parallel_map
from ..emissions.features.covariance import SharedCovariance
from ..emissions.features.shared import GROUND_BREADTH, SharedGaussian
from ..grammar import Grammar
from ..grammar.frames import Frame, Views
from ..grammar.inference import log_likelihoods
from ..learning.sample import Rows, Sample
from ..learning.training_set import TrainingSet
from ..structure import Grid
from .copies import Copies
from .distortion import Warp
from .grower import Grower

_GROWN_FOLDS, _CLOSED_FOLDS = 3, 5
_GLIMPSED_CLASSES, _GROWN_CLASSES = 10, 20
_STAND_IN_DISTORTION = 1.0
# More examples whiten more away. By this power of their number the rehearsed scale is restored.
_SHRINKING = 0.55
_PIECE = 64  # images that are distorted and described at a time


class Glimpse(NamedTuple):
    """The scores of some held-out images, in the first few classes."""

    rows: np.ndarray
    scores: np.ndarray


class _Originals(NamedTuple):
    """The held-out images as they are learned from, and as they are scored, with their features."""

    aligned: np.ndarray
    features: np.ndarray
    views: Views
    view_features: np.ndarray


class _Examples(NamedTuple):
    """The features of images and their copies, and the held-out image behind each."""

    features: np.ndarray
    sources: np.ndarray


class _Prepared(NamedTuple):
    originals: _Originals
    examples: _Examples


class Rehearsal(ABC):
    """One candidate, tried on ``training.held_out``."""

    promise = 1.0  # see Grower

    def __init__(self, training: TrainingSet) -> None:
        self.training, self.held = training, training.held_out

    @abstractmethod
    def scores(self, n_jobs: int | None) -> np.ndarray:
        """Return held-out images' log likelihoods, for the images of all or the first classes."""

    @abstractmethod
    def grower(self, n_jobs: int | None) -> Grower:
        """Return the candidate, made ready for the whole training set."""

    def glimpse(self, n_jobs: int | None) -> Glimpse:
        """Return a part of the scores."""
        return Glimpse(np.arange(len(self.held.labels)), self.scores(n_jobs))

    @cached_property
    def tests(self) -> np.ndarray:
        """The images to score. A distorted copy stands in for the only image of a class."""
        images, survey, is_lone = self.held.images.copy(), self.training.survey, self.held.is_lone
        warp = Warp(_STAND_IN_DISTORTION, survey.background, survey.is_noisy)
        if is_lone.any():
            images[is_lone] = warp.distort(images[is_lone], self.training.rng("stand-ins"))
        return images

    def _by_fold(
        self,
        n_folds: int,
        n_classes: int,
        score: Callable[[int, np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Gather ``score(fold, is_trained_on, is_scored)`` over the folds of the first classes."""
        held, folds = self.held, self.held.folds(n_folds)
        is_here, scores = held.labels < n_classes, np.empty((len(folds), n_classes))
        for fold in np.unique(folds[is_here]).tolist():
            is_scored = is_here & (folds == fold)
            scores[is_scored] = score(fold, held.is_trained_on(fold, n_folds), is_scored)
        return scores[is_here]


class GrownRehearsal(Rehearsal):
    """Grows quick grammars for each fold."""

    def __init__(self, grower: Grower, training: TrainingSet) -> None:
        super().__init__(training)
        self._grower, self._known = grower, dict[tuple[int, int], Grammar]()
        self.promise = grower.promise

    def grower(self, n_jobs: int | None) -> Grower:
        """Return the grower."""
        return self._grower

    def glimpse(self, n_jobs: int | None) -> Glimpse:
        """Score the first fold of the first few classes."""
        held, n_classes = self.held, min(self.held.n_classes, _GLIMPSED_CLASSES)
        rows = np.flatnonzero((held.folds(_GROWN_FOLDS) == 0) & (held.labels < n_classes))
        is_used = held.is_trained_on(0, _GROWN_FOLDS)
        return Glimpse(rows, self._score(0, is_used, rows, n_classes, n_jobs))

    def scores(self, n_jobs: int | None) -> np.ndarray:
        """Return the log likelihoods of the first classes' images, under those classes."""
        n_classes = min(self.held.n_classes, _GROWN_CLASSES)
        return self._by_fold(
            _GROWN_FOLDS, n_classes, partial(self._score, n_classes=n_classes, n_jobs=n_jobs)
        )

    def _score(
        self, fold: int, is_used: np.ndarray, rows: np.ndarray, n_classes: int, n_jobs: int | None
    ) -> np.ndarray:
        held, quick = self.held, self._grower.for_rehearsal()
        members = [np.flatnonzero(is_used & (held.labels == k)) for k in range(n_classes)]
        keys = [(fold, k) for k in range(n_classes)]
        tasks = {
            key: (
                Sample.of(held.images[own], np.ones(len(own))),
                self.training.rng(f"{fold} {k}"),
                1,
            )
            for k, (key, own) in enumerate(zip(keys, members, strict=True))
            if key not in self._known
        }
        fits = parallel_map(quick.grow, list(tasks.values()), n_jobs)
        self._known.update(zip(tasks, (fit.grammar for fit in fits), strict=True))
        tests = quick.alphabet.nearest(self.tests[rows])
        return log_likelihoods([self._known[key] for key in keys], tests, True, n_jobs)


class ClosedFormRehearsal(Rehearsal):
    """Scores by one Gaussian a class, from features that all folds and the final fit share.

    Parameters
    ----------
    covariance_of : callable
        Makes a ``SharedCovariance`` from features and their labels.
    finish : callable
        Makes the grower from the terminals with their whitening.
    """

    def __init__(
        self,
        training: TrainingSet,
        *,
        alphabet: SharedGaussian,
        frame: Frame,
        grid: Grid,
        copies: Copies,
        covariance_of: Callable[[np.ndarray, np.ndarray], SharedCovariance],
        finish: Callable[[SharedGaussian], Grower],
    ) -> None:
        super().__init__(training)
        self.alphabet, self.frame, self.grid, self.copies = alphabet, frame, grid, copies
        self.covariance_of, self.finish = covariance_of, finish
        self._prepared: _Prepared | None = None

    def _with_copies(
        self, examples: _Examples, originals: np.ndarray, copied: np.ndarray, n_jobs: int | None
    ) -> _Examples:
        """Add copies of the originals that are listed."""
        if not len(copied):
            return examples
        sources = np.append(examples.sources, copied)
        rng = self.training.rng(f"{len(sources)} examples")
        features = self._features(Rows(originals, copied), n_jobs, rng)
        return _Examples(np.concatenate([examples.features, features]), sources)

    def _features(
        self, images: np.ndarray | Rows, n_jobs: int | None, rng: Any = None
    ) -> np.ndarray:
        """Describe images, or copies of them if given ``rng``."""
        describe = partial(_describe, self.alphabet, self.grid, self.copies)
        tasks = [(images[rows], rng and rng.spawn(1)[0]) for rows in _pieces(len(images))]
        return np.concatenate(list(parallel_map(describe, tasks, n_jobs)))

    def _originals(self, n_jobs: int | None) -> _Originals:
        classes = np.split(self.held.images, np.flatnonzero(np.diff(self.held.labels)) + 1)
        aligned = np.concatenate([self.frame.aligned(images) for images in classes])
        features, views = self._features(aligned, n_jobs), self.frame.views(self.tests)
        is_same = np.array_equal(views.pixels, aligned, equal_nan=True)
        tests = features if is_same else self._features(views.pixels, n_jobs)
        return _Originals(aligned, features, views, tests)

    def _prepare(self, n_jobs: int | None) -> _Prepared:
        if self._prepared is None:
            # Candidates with the same terminals differ only in their copies.
            originals = self.training.once(self.alphabet, partial(self._originals, n_jobs))
            examples = _Examples(originals.features, np.arange(len(originals.features)))
            copied = self.copies.rehearsed(self.held.labels)
            examples = self._with_copies(examples, originals.aligned, copied, n_jobs)
            self._prepared = _Prepared(originals, examples)
        return self._prepared

    def _covariance(self, examples: _Examples) -> SharedCovariance:
        return self.covariance_of(examples.features, self.held.labels[examples.sources])

    def scores(self, n_jobs: int | None) -> np.ndarray:
        """Return each held-out image's log likelihood under each class."""
        originals, examples = self._prepare(n_jobs)
        covariance, views = self._covariance(examples), originals.views
        breadth = GROUND_BREADTH * (views.n_each > 1)

        def score(fold: int, is_used: np.ndarray, is_scored: np.ndarray) -> np.ndarray:
            tests = originals.view_features[is_scored[views.image]]
            by_view = covariance.held_out_scores(is_used[examples.sources], tests, breadth).astype(
                float
            )
            return np.logaddexp.reduce(by_view.reshape(views.n_each, -1, by_view.shape[1]))

        return self._by_fold(_CLOSED_FOLDS, self.held.n_classes, score)

    def grower(self, n_jobs: int | None) -> Grower:
        """Whiten the terminals by all the examples, and by more."""
        originals, examples = self._prepare(n_jobs)
        copied = self.copies.further(self.held.labels, examples.sources)
        more = self._with_copies(examples, originals.aligned, copied, n_jobs)
        gain = (len(more.sources) / len(examples.sources)) ** _SHRINKING
        return self.finish(self.alphabet.whitened(self._covariance(more).whitening(), gain))


def _pieces(n_images: int) -> list[slice]:
    return chunk_slices(n_images, _PIECE, _PIECE)


def _describe(
    alphabet: SharedGaussian,
    grid: Grid,
    copies: Copies,
    images: np.ndarray | Rows,
    rng: np.random.Generator | None,
) -> np.ndarray:
    images = np.asarray(images)
    return alphabet.features(copies.make(images, rng) if rng else images, grid)
