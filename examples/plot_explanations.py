"""
Why this answer?
================

The digits lie anywhere, so the classifier learns to put a hidden box around each. Above are the
box and its first cuts. Below is each pixel's share of the log odds: red speaks for the answer, and
blue for its best rival. The last two answers are wrong, and their maps show what misled them.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.transform import rescale
from sklearn.datasets import load_digits

from sksrt import SRTClassifier
from sksrt.plotting import ExplanationDisplay, ParseDisplay

digits, rng = load_digits(), np.random.default_rng(0)
X, y = np.zeros((500, 40, 40)), digits.target[:500]
for canvas, image in zip(X, digits.images, strict=False):
    glyph = rescale(image / 16, rng.uniform(2, 3.5), order=3, mode="constant")
    top, left = rng.integers(41 - len(glyph), size=2)
    canvas[top : top + len(glyph), left : left + len(glyph)] = glyph

classifier = SRTClassifier(random_state=0, n_jobs=-1).fit(X[:60], y[:60])
X, y = X[60:], y[60:]
probabilities = classifier.predict_proba(X)
rivals, answers = probabilities.argsort(1)[:, -2:].T
print(f"{classifier.init_}\nAccuracy: {np.mean(answers == y):.1%}")

shown = [*np.flatnonzero(answers == y)[:4], *np.flatnonzero(answers != y)[:2]]
figure, axes = plt.subplots(2, 6, figsize=(10, 3.9), layout="constrained")
for (above, below), k in zip(axes.T, shown, strict=False):
    ParseDisplay.from_estimator(classifier, X[k], ax=above)
    ExplanationDisplay.from_estimator(classifier, X[k], ax=below)
    above.set_title(f"a {y[k]}")
    below.set_title(f"{answers[k]}, not {rivals[k]}: {probabilities[k].max():.0%}")
plt.show()
