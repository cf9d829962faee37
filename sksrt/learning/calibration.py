"""The few numbers that are fitted to held-out labels: the planes' weights and the temperature.

Scores are log likelihoods, as (image, class) or (plane, image, class). Every class counts alike,
however many images it has.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

_BELIEF = 10.0  # how many images' worth the prior shares count for
_RIDGE = 0.05  # keeps weights finite where the held-out images are all right
_FAINT_EVIDENCE = 1.0  # images
_FLUKES = 0.03  # the share of held-out images that a blend need not account for
_SCARCE_BREADTH, _BREADTH_BELIEF = 2.5, 2.0  # for each unit of scarcity; in images
_MERIT_POWER = 9  # of the images that a plane alone gets right beyond chance, over the best plane's
_BENEFIT_OF_DOUBT = 300.0  # over the number of images: the loss that a believed plane may add
_LEAST_WEIGHT = 1e-6
_LEAST_HEARD = 0.01  # planes with less say than this are dropped together, which saves trials
_LEAST_SAY = 0.1  # of the scores' margins; a plane with less costs time and changes no answer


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
    targets, unit = _targets(scores, labels), spread(scores)

    def loss(log_temperature: float) -> float:
        return -np.sum(targets * log_softmax(scores / (unit * np.exp(log_temperature)), 1))

    found = minimize_scalar(loss, bounds=(-6, 4), method="bounded", options={"xatol": 1e-7})
    return float(unit * np.exp(found.x))


def spread(scores: np.ndarray) -> float:
    """Return the deviation of the scores between classes, or 1 if there is next to none."""
    deviation = float(np.sqrt(scores.var(1).mean()))
    return deviation if deviation > 1e-6 else 1.0


def _margin(scores: np.ndarray) -> float:
    """Return half the usual lead of the best class. Unlike the spread, it ignores hopeless ones."""
    ordered = np.sort(scores, 1)
    margin = float(np.mean(ordered[:, -1] - ordered[:, -2])) / 2
    return margin if margin > 1e-6 else 1.0


def fit_weights(
    scores: np.ndarray, labels: np.ndarray, beliefs: np.ndarray, flukes: float = 0.0
) -> Weighing:
    """Minimise the log loss of a weighted sum of the planes, with a pull towards the beliefs.

    A share of the labels are taken to be ``flukes``, so that no one image can veto a plane.
    """
    units = np.array([_margin(plane) for plane in scores])
    standard = (scores - scores.mean(2, keepdims=True)) / units[:, None, None]
    targets, flat = _targets(standard.sum(0), labels), standard.reshape(len(scores), -1)
    pull, by_fluke = _BELIEF * beliefs / max(beliefs.sum(), 1), flukes / scores.shape[2] + 1e-300

    def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax((weights @ flat).reshape(targets.shape), 1)
        mixed = (1 - flukes) * probabilities + by_fluke
        trusted = targets * (1 - by_fluke / mixed)
        excess = trusted.sum(1, keepdims=True) * probabilities - trusted
        return float(-np.sum(targets * np.log(mixed))), flat @ excess.ravel()

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = loss_and_slope(weights)
        penalty = _RIDGE * weights @ weights - pull @ np.log(weights / weights.sum())
        slope += 2 * _RIDGE * weights - pull / weights + pull.sum() / weights.sum()
        return loss + penalty, slope

    bounds = [(_LEAST_WEIGHT, None)] * len(scores)
    options, start = {"ftol": 1e-13, "gtol": 1e-7}, np.full(len(scores), 1 / len(scores))
    found = minimize(objective, start, jac=True, bounds=bounds, options=options).x
    return Weighing(found / units, loss_and_slope(found)[0])


def image_losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each image's log loss under the best weighted sum of the planes."""
    weights = fit_weights(scores, labels, np.zeros(len(scores))).weights
    return -log_softmax(np.tensordot(weights, scores, 1), 1)[np.arange(len(labels)), labels]


def select_planes(
    scores: np.ndarray, labels: np.ndarray, beliefs: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    """Return weights that are 0 for every plane that does harm, or has little say.

    The planes that have ``prices`` must save them in log loss, unless another of them is kept.
    """
    # A plane is believed in, and given any benefit of the doubt, only as far as it works alone.
    gains = ((scores.argmax(2) == labels) - 1 / scores.shape[2]) @ _balance(labels)
    gains = gains.clip(0) + _FAINT_EVIDENCE
    beliefs = beliefs * (gains / gains.max()) ** _MERIT_POWER
    margins = np.array([_margin(plane) for plane in scores])

    def price(plane: int, rest: list[int]) -> float:
        if prices[plane] and not prices[rest].any():
            return prices[plane]
        return -_BENEFIT_OF_DOUBT * beliefs[plane] / len(labels)

    kept = list(range(len(scores)))
    best = fit_weights(scores, labels, beliefs, _FLUKES)
    while len(kept) > 1:
        says = best.weights * margins[kept]
        if (is_heard := says > _LEAST_HEARD * says.sum()).all():
            rests = [[plane for plane in kept if plane != dropped] for dropped in kept]
            trials = [fit_weights(scores[rest], labels, beliefs[rest], _FLUKES) for rest in rests]
            costs = np.array([trial.loss for trial in trials]) - best.loss
            costs -= list(map(price, kept, rests))
            if costs.min() > 0 and says.min() >= _LEAST_SAY * says.sum():
                break
            dropped = np.argmin(costs if costs.min() <= 0 else says)
            kept, best = rests[dropped], trials[dropped]
        else:
            kept = np.compress(is_heard, kept).tolist()
            best = fit_weights(scores[kept], labels, beliefs[kept], _FLUKES)
    weights = np.zeros(len(scores))
    weights[kept] = best.weights
    # Allowing for flukes makes all the weights larger.
    return weights / fit_temperature(np.tensordot(weights, scores, 1), labels)


def scarcity(sizes: np.ndarray) -> np.ndarray:
    """Return how much a class's scores suffer from having this few images, up to a factor."""
    return np.maximum(sizes, 1) ** -0.5


def fit_size_effect(scores: np.ndarray, labels: np.ndarray, scarcities: np.ndarray) -> float:
    """Return that factor: the multiple of each class's scarcity that best evens out the scores."""
    targets, unit, span = _targets(scores, labels), spread(scores), np.ptp(scarcities)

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
