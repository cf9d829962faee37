"""The few numbers that are fitted to held-out labels: the planes' weights and the temperature.

Scores are log likelihoods, as (image, class) or (plane, image, class). Every class counts alike,
however many images it has.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

_BELIEF = 10.0  # how many images' worth the prior shares count for
_RIDGE = 0.05  # keeps weights finite where the held-out images are all right
_FAINT_EVIDENCE = 1.0  # nats
_SCARCE_BREADTH, _BREADTH_BELIEF = 2.5, 2.0  # for each unit of scarcity; in images
_MERIT_POWER = 4  # of a plane's savings alone, over the best plane's
_LEAST_WEIGHT = 1e-6
_LEAST_SAY = 0.1  # of the scores' spread; a plane with less costs time and changes no answer


class Weighing(NamedTuple):
    """A weight for each plane's scores, and the held-out log loss that they reach, in nats."""

    weights: np.ndarray
    loss: float


def _balance(labels: np.ndarray) -> np.ndarray:
    """Return weights that give the classes equal say, and sum to the images that they are worth."""
    weights = 1 / np.bincount(labels)[labels]
    return weights * weights.sum() / np.sum(weights**2)


def _targets(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each image's weighted truth, with a little doubt given to its strongest rival."""
    # As in Platt's method, a clean sweep of few images is not taken for certainty.
    weights, rows = _balance(labels), np.arange(len(labels))
    doubt, is_own = 0.5 / (weights.sum() + 2), np.eye(scores.shape[1])[labels]
    targets = is_own * (1 - doubt)
    targets[rows, np.where(is_own, -np.inf, scores).argmax(1)] += doubt
    return targets * weights[:, None]


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the divisor of the scores that minimises their log loss."""
    targets, unit = _targets(scores, labels), _spread(scores)

    def loss(log_temperature: float) -> float:
        return -np.sum(targets * log_softmax(scores / (unit * np.exp(log_temperature)), 1))

    found = minimize_scalar(loss, bounds=(-6, 4), method="bounded", options={"xatol": 1e-7})
    return float(unit * np.exp(found.x))


def _spread(scores: np.ndarray) -> float:
    """Return the deviation of the scores between classes, or 1 if there is next to none."""
    spread = float(np.sqrt(scores.var(1).mean()))
    return spread if spread > 1e-6 else 1.0


def believed_weights(scores: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """Return the weights that give each plane its believed share of the scores' spread."""
    return beliefs / [_spread(plane) for plane in scores]


def fit_weights(scores: np.ndarray, labels: np.ndarray, beliefs: np.ndarray) -> Weighing:
    """Minimise the log loss of a weighted sum of the planes, with a pull towards the beliefs."""
    units = np.array([_spread(plane) for plane in scores])
    standard = (scores - scores.mean(2, keepdims=True)) / units[:, None, None]
    targets, flat = _targets(standard.sum(0), labels), standard.reshape(len(scores), -1)
    pull, totals = _BELIEF * beliefs / max(beliefs.sum(), 1), targets.sum(1, keepdims=True)

    def log_probabilities(weights: np.ndarray) -> np.ndarray:
        return log_softmax((weights @ flat).reshape(targets.shape), 1)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_probabilities(weights)
        penalty = _RIDGE * weights @ weights - pull @ np.log(weights / weights.sum())
        slope = 2 * _RIDGE * weights - pull / weights + pull.sum() / weights.sum()
        return penalty - np.sum(targets * logs), slope + flat @ (
            totals * np.exp(logs) - targets
        ).ravel()

    bounds = [(_LEAST_WEIGHT, None)] * len(scores)
    options = {"ftol": 1e-13, "gtol": 1e-7}
    found = minimize(objective, np.ones(len(scores)), jac=True, bounds=bounds, options=options).x
    return Weighing(found / units, float(-np.sum(targets * log_probabilities(found))))


def select_planes(
    scores: np.ndarray, labels: np.ndarray, beliefs: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    """Return weights that are 0 for every plane that does not save its price in log loss."""
    # A plane is believed in, and given any benefit of the doubt, only as far as it works alone.
    chance = _balance(labels).sum() * np.log(scores.shape[2])
    savings = np.array(
        [chance - fit_weights(plane[None], labels, np.zeros(1)).loss for plane in scores]
    )
    merits = (
        (savings.clip(0) + _FAINT_EVIDENCE) / (savings.clip(0).max() + _FAINT_EVIDENCE)
    ) ** _MERIT_POWER
    beliefs, prices = merits * beliefs, np.where(prices < 0, merits * prices, prices)
    kept = list(range(len(scores)))
    best = fit_weights(scores, labels, beliefs)
    while len(kept) > 1:
        rests = [[plane for plane in kept if plane != dropped] for dropped in kept]
        trials = [fit_weights(scores[rest], labels, beliefs[rest]) for rest in rests]
        costs = [trial.loss - best.loss - prices[k] for trial, k in zip(trials, kept, strict=True)]
        says = best.weights * [_spread(plane) for plane in scores[kept]]
        if min(costs) > 0 and says.min() >= _LEAST_SAY * says.sum():
            break
        dropped = np.argmin(costs if min(costs) <= 0 else says)
        kept, best = rests[dropped], trials[dropped]
    weights = np.zeros(len(scores))
    weights[kept] = best.weights
    return weights


def scarcity(sizes: np.ndarray) -> np.ndarray:
    """Return how much a class's scores suffer from having this few images, up to a factor."""
    return np.maximum(sizes, 1) ** -0.5


def fit_size_effect(scores: np.ndarray, labels: np.ndarray, scarcities: np.ndarray) -> float:
    """Return that factor: the multiple of each class's scarcity that best evens out the scores."""
    targets, unit, span = _targets(scores, labels), _spread(scores), np.ptp(scarcities)

    breadths = _breadths(scores / unit, labels, scarcities)[labels, None]

    # Blunt probabilities make every image count, even where the classes lie well apart. The
    # border then lies equally many of their own deviations from each.
    def loss(shift: float) -> float:
        shifted = scores / unit + shift * scarcities / span
        return -np.sum(targets * breadths * log_softmax(shifted / breadths, 1))

    return float(minimize_scalar(loss, bounds=(-10, 10), method="bounded").x * unit / span)


def _breadths(scores: np.ndarray, labels: np.ndarray, scarcities: np.ndarray) -> np.ndarray:
    """Return how widely each class's margins vary, against the average class's."""
    is_own, sizes = np.eye(scores.shape[1], dtype=bool)[labels], np.bincount(labels)
    margins = scores[is_own] - np.where(is_own, -np.inf, scores).max(1)
    squares = np.bincount(labels, (margins - (np.bincount(labels, margins) / sizes)[labels]) ** 2)
    # The shared covariance knows less of how a scarce class varies.
    expected = (1 + _SCARCE_BREADTH * scarcities) ** 2
    expected *= max(squares.sum() / (expected @ (sizes - 1)), 1e-12)
    deviations = np.sqrt((squares + _BREADTH_BELIEF * expected) / (sizes - 1 + _BREADTH_BELIEF))
    return deviations / deviations.mean()
