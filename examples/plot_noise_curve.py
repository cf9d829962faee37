"""
Accuracy against noise
======================

The experiment of the spatial random tree paper: printed digits at random positions, with pixels
flipped at random. The learned grammars come close to the rule that knows the true process.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.svm import SVC

from sksrt import SRTClassifier
from sksrt.datasets import make_noisy_digits, noisy_digits_log_likelihood

levels, accuracies, shown = [0, 0.05, 0.1, 0.15, 0.2], [], []
for noise in levels:
    X, y = make_noisy_digits(100, noise, random_state=0)
    X_test, y_test = make_noisy_digits(90, noise, random_state=1)
    predictions = [
        noisy_digits_log_likelihood(X_test, noise).argmax(1),
        SRTClassifier(random_state=0, n_jobs=-1).fit(X, y).predict(X_test),
        SVC().fit(X.reshape(len(X), -1), y).predict(X_test.reshape(len(X_test), -1)),
    ]
    accuracies.append(np.mean(predictions == y_test, 1))
    shown.append(X_test[y_test == 5][0])

figure, axes = plt.subplot_mosaic("01234;CCCCC", height_ratios=[1, 3], layout="constrained")
for number, image in enumerate(shown):
    axes[str(number)].imshow(image, "gray_r")
    axes[str(number)].set(xticks=[], yticks=[])
names = ["Bayes-optimal rule", "SRTClassifier", "SVC"]
for name, style, curve in zip(names, ["k--", "o-", "s-"], np.transpose(accuracies), strict=True):
    axes["C"].plot(levels, curve, style, label=name)
axes["C"].set(xlabel="share of pixels flipped", ylabel="accuracy", xticks=levels)
axes["C"].legend()
plt.show()
