"""The temperature that turns class grammars' log likelihoods into honest probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax


def fit_temperature(scores: np.ndarray, labels: np.ndarray, n_independent: float) -> float:
    """Minimise the log loss of held-out images' scores, which have one column a class."""
    # As in Platt's method, a clean sweep of few images is not taken for certainty.
    doubt = 0.5 / (n_independent + 2)
    targets = np.eye(scores.shape[1])[labels] * (1 - doubt)
    rivals = np.where(targets > 0, -np.inf, scores).argmax(1)
    targets[np.arange(len(labels)), rivals] = doubt

    def loss(log_temperature: float) -> float:
        return -np.sum(targets * log_softmax(scores / np.exp(log_temperature), 1))

    return float(np.exp(minimize_scalar(loss, bounds=(0, 12), method="bounded").x))
