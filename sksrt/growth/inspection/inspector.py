"""The views joined into one score, by what they say of good images that they were not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import shift
from scipy.special import expit, logsumexp
from scipy.stats import norm
from scipy.stats import t as student

from ..._images import as_float
from ..._parallel import results_of
from ..._state import saved_as
from ...emissions.levels import Range, picture_range
from ...learning.registration import Registration, filled, moved
from ...learning.training_set import TrainingSet
from .defects import marked, misshapen
from .views import Measures, Views, noise_variance

N_STAGES = 3  # the folds are fitted, they are tried, and all the images are fitted
_N_FOLDS = 3
_MOST_IMAGES, _MOST_VALUES, _FEWEST_IMAGES = 4096, 2**24, 24  # that are learned from
_USUAL_SPREAD, _SPREAD_WEIGHT = 0.15, 2  # of a view's scores, and how many images that is worth
_BAD, _MOST_BAD = 3.5, 0.1  # deviations from which an image sets no threshold, and their share
_WHOLE_WEIGHTS = 0.6, 0.8, 1, 1.3, 1.6, 2, 2.5
_MOST_FAULTY = 16  # of each kind in a fold
_PASSED = 0.96
_N_RETAKES = 6  # in a fold


@saved_as("inspector")
@dataclass(frozen=True)
class Inspector:
    """Says how strange images are, in deviations of the good images' scores.

    Attributes
    ----------
    low, high : float
        The range of the good images.
    levels : list of ndarray
        What held-out images usually reach in each place.
    centres, spreads : ndarray of shape (n_measures,)
        The held-out scores of each view.
    limit : float
        The strangeness that few new good images reach.
    """

    low: float
    high: float
    registration: Registration
    views: Views
    levels: list[np.ndarray]
    centres: np.ndarray
    spreads: np.ndarray
    limit: float

    @classmethod
    def of(
        cls, training: TrainingSet, n_jobs: int | None, finish_step: Callable[[], bool]
    ) -> "Inspector":
        """Learn from the one sample of a training set."""
        (sample,), rng = training.samples, training.rng("inspection")
        usual = picture_range(training.survey)
        images = _scaled(as_float(sample.some(_n_learned(training), rng).images), usual)
        registration = Registration.of(images, n_jobs)
        images = registration.apply(images, n_jobs)

        fold = np.arange(len(images)) % _N_FOLDS
        if len(images) >= _N_FOLDS:
            splits = [(images[fold != k], images[fold == k]) for k in range(_N_FOLDS)]
        else:
            lone = (np.roll(images, k, 0) for k in range(_N_FOLDS))
            splits = [(own[:1], _retakes(own[-1:], rng)) for own in lone]
        fitted = Views.of_each([own for own, _ in splits], len(images), rng, n_jobs)
        finish_step()
        goods, faults = _try(fitted, [held for _, held in splits], registration, rng, n_jobs)
        finish_step()
        # A fold's own levels would flatter it.
        levels = [Measures.levels(goods[:k] + goods[k + 1 :]) for k in range(len(goods))]
        scores = np.concatenate(list(map(Measures.scores, goods, levels)))
        is_good = _are_within(_BAD, _strangeness(scores, *_standard(scores)))
        centres, spreads = _standard(scores[is_good])
        if scores.shape[1] > 1:
            faulty = np.concatenate(list(map(Measures.scores, faults, levels)))
            spreads[0] /= _whole_weight(
                *((s - centres) / spreads for s in (scores[is_good], faulty))
            )
        strangeness = _strangeness(scores, centres, spreads)
        limit = _limit(strangeness[is_good & _are_within(_BAD, strangeness)], len(images))
        if len(images) >= _N_FOLDS:
            # Learning from a bad image costs more than losing a good one, so expect to lose one.
            is_trusted = is_good & _are_within(norm.isf(1 / len(images)), strangeness)
            images = np.concatenate([held for _, held in splits])[is_trusted]
        (views,) = Views.of_each([images], len(images), rng, n_jobs)
        finish_step()
        return cls(*usual, registration, views, Measures.levels(goods), centres, spreads, limit)

    @staticmethod
    def n_values(training: TrainingSet) -> int:
        """Return the size of the arrays that learning works on."""
        return _n_learned(training) * training.survey.probe[0].size

    def strangeness(self, images: np.ndarray) -> np.ndarray:
        """Return one number for each image."""
        scaled = _scaled(as_float(images), Range(self.low, self.high))
        scores = self.views.measure(self.registration.apply(scaled)).scores(self.levels)
        return _strangeness(scores, self.centres, self.spreads)

    def maps(self, images: np.ndarray) -> np.ndarray:
        """Return the strangeness of each pixel's surroundings, in the images' own frames."""
        scaled = _scaled(as_float(images), Range(self.low, self.high))
        shifts = self.registration.shifts(scaled)
        maps = self.views.maps(moved(scaled, shifts), self.levels, np.exp(self.centres[0]))
        return moved(maps[..., None], -shifts, "edge")[..., 0]


def _n_learned(training: TrainingSet) -> int:
    most = np.clip(_MOST_VALUES // training.survey.probe[0].size, _FEWEST_IMAGES, _MOST_IMAGES)
    return min(int(most), len(training.samples[0]))


def _scaled(images: np.ndarray, usual: Range) -> np.ndarray:
    """Return images from about 0 to 1. A wild value is still strange, but within bounds."""
    return (np.clip(images, *usual.fenced()) - usual.low) / (usual.high - usual.low or 1.0)


class _Trials(NamedTuple):
    """Each fold's measures of its held-out images, as they are and with made-up faults."""

    goods: list[Measures]
    faults: list[Measures]


def _try(
    folds: list[Views],
    held: list[np.ndarray],
    registration: Registration,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> _Trials:
    pairs = list(zip(folds, held, strict=True))
    works = [partial(views.measure, images) for views, images in pairs]
    if folds[0].patches:  # a lone view needs no weight
        works += [partial(_with_faults, *pair, registration, *rng.spawn(1)) for pair in pairs]
    found = results_of(works, n_jobs)
    return _Trials(found[: len(folds)], found[len(folds) :])


def _with_faults(
    views: Views, images: np.ndarray, registration: Registration, rng: np.random.Generator
) -> Measures:
    some = images[:_MOST_FAULTY]
    faulty = np.concatenate([marked(some, rng), registration.apply(misshapen(some, rng))])
    return views.measure(faulty)


def _whole_weight(good: np.ndarray, faulty: np.ndarray) -> float:
    """Return the weight of the whole image, beside its patches, that best ranks the faults."""

    def area(weight: float) -> float:
        weights = np.append(weight, np.ones(good.shape[1] - 1))
        above, below = (logsumexp(scores * weights, 1) for scores in (faulty, good))
        return float(np.mean(expit(4 * (above[:, None] - below) / (below.std() + 1e-9))))

    # Few faults are weak evidence against an even weight.
    return max(_WHOLE_WEIGHTS, key=lambda w: area(w) - 0.2 * np.log(w) ** 2 / len(faulty))


def _retakes(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Imitate more photographs of one image: up to half a pixel off, and with other noise."""
    whole, deviation = filled(image)[0], np.sqrt(2 * noise_variance(image))
    offsets = rng.uniform(-0.5, 0.5, (_N_RETAKES, 3)) * [1, 1, 0]
    retakes = np.array([shift(whole, offset, mode="nearest") for offset in offsets])
    return retakes + deviation * rng.normal(size=retakes.shape) + 0 * image


def _standard(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's centre and spread, which a few bad images barely move."""
    centres = np.median(scores, 0)
    deviations = np.abs(scores - centres)
    squares = np.minimum(deviations, 5 * np.median(deviations, 0)) ** 2
    prior = _SPREAD_WEIGHT * _USUAL_SPREAD**2
    return centres, np.sqrt((squares.sum(0) + prior) / (len(scores) - 1 + _SPREAD_WEIGHT))


def _strangeness(scores: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return a soft maximum over the views, since a defect need show in only one."""
    return logsumexp((scores - centres) / spreads, -1)


def _are_within(n_deviations: float, strangeness: np.ndarray) -> np.ndarray:
    """Mark all training images but the few that stand far from the rest."""
    (centre,), (spread,) = _standard(strangeness[:, None])
    kept_anyway = np.quantile(strangeness, 1 - _MOST_BAD, method="higher")
    return strangeness <= max(centre + n_deviations * spread, kept_anyway)


def _limit(strangeness: np.ndarray, n_images: int) -> float:
    """Return what few new scores exceed: by their ranks, or by Student's law if they are few."""
    n = len(strangeness)
    spread = np.sqrt((n * strangeness.var() + _SPREAD_WEIGHT) / (n - 1 + _SPREAD_WEIGHT))
    margin = student.ppf(_PASSED, n_images + 1) * spread * np.sqrt(1 + 1 / n_images)
    return float(max(np.quantile(strangeness, _PASSED), strangeness.mean() + margin))
