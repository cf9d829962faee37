"""The paper's experiment: accuracy on noisy printed digits, beside the Bayes-optimal rule."""

import numpy as np
from common import flat
from sklearn.svm import SVC

from sksrt import SRTClassifier
from sksrt.datasets import make_noisy_digits, noisy_digits_log_likelihood

print("Accuracy in %, mean of 3 seeds\nnoise  sksrt  Bayes    SVC")
for noise in 0, 0.05, 0.1, 0.15, 0.2:
    accuracies = []
    for seed in range(3):
        X, y = make_noisy_digits(100, noise, seed)
        X_test, y_test = make_noisy_digits(90, noise, 100 + seed)
        predictions = [
            SRTClassifier(random_state=seed, n_jobs=-1).fit(X, y).predict(X_test),
            noisy_digits_log_likelihood(X_test, noise).argmax(1),
            SVC().fit(flat(X), y).predict(flat(X_test)),
        ]
        accuracies.append(np.mean(predictions == y_test, 1))
    print(f"{noise:5.2f}", *(f"{100 * value:6.1f}" for value in np.mean(accuracies, 0)))
