"""
Classify handwritten digits
===========================

Cross-validate the classifier on scikit-learn's 8×8 digits, from only ten labels a class, and draw
some parses. Each shows the cuts of the winning class's grammar, the earlier ones thicker.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedShuffleSplit, cross_validate

from sksrt import SRTClassifier
from sksrt.plotting import ParseDisplay

X, y = load_digits(return_X_y=True)
folds = StratifiedShuffleSplit(3, train_size=100, test_size=500, random_state=0)
classifier = SRTClassifier(random_state=0, n_jobs=-1)
result = cross_validate(classifier, X, y, cv=folds, return_estimator=True, return_indices=True)
print(f"Cross-validated accuracy from ten labels a class: {result['test_score'].mean():.1%}")

fitted, unseen = result["estimator"][0], X[result["indices"]["test"][0][:10]]
figure, axes = plt.subplots(2, 5, figsize=(10, 4.6), layout="constrained")
for ax, image, label in zip(axes.flat, unseen, fitted.predict(unseen), strict=True):
    ParseDisplay.from_estimator(fitted, image, ax=ax)
    ax.set_title(f"parsed as {label}")
figure.savefig("parses.png")
print("Saved parses.png")
