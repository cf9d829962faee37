"""
See what the grammars learned
=============================

Each picture is a typical parse of one class's grammar, showing the pixels that it expects. From
ten handwritten digits a class, a grammar combines parts into new ones. From noisy printed digits,
it recovers the clean figure and lets it move.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from sksrt import SRTClassifier
from sksrt.datasets import make_noisy_digits
from sksrt.plotting import GrammarDisplay

X, y = load_digits(return_X_y=True)
tasks = {"Handwriting": (X[:100], y[:100]), "Print with 20% noise": make_noisy_digits(30, 0.2, 0)}

figure, axes = plt.subplots(1, 2, figsize=(9, 5), layout="constrained")
for ax, (title, data) in zip(axes, tasks.items(), strict=True):
    classifier = SRTClassifier(random_state=0, n_jobs=-1).fit(*data)
    GrammarDisplay.from_estimator(classifier, n_samples=10, ax=ax)
    ax.set_title(title)
plt.show()
