"""
Colour
======

These crops differ more in colour than in pattern. The held-out images show that, and the
classifier takes terminals that keep it. The same crops in grey are harder.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from sksrt import SRTClassifier
from sksrt.plotting import GrammarDisplay

rng = np.random.default_rng(0)

photographs = [data.immunohistochemistry(), data.chelsea(), data.coffee(), data.hubble_deep_field()]


def crops(photographs, n_each):
    y = np.repeat(np.arange(len(photographs)), n_each)
    corners = [rng.integers(np.array(photographs[k].shape[:2]) - 10) for k in y]
    return np.array(
        [photographs[k][a : a + 10, b : b + 10] for k, (a, b) in zip(y, corners, strict=True)]
    ), y


# Training crops come from the upper halves, and test crops from the lower ones.
X, y = crops([image[: len(image) // 2] for image in photographs], 30)
X_test, y_test = crops([image[len(image) // 2 :] for image in photographs], 50)
classifier = SRTClassifier(random_state=0, n_jobs=-1).fit(X, y)
print(classifier.init_, classifier.emission_, sep="\n")
print(f"Accuracy: {classifier.score(X_test, y_test):.0%}")
in_grey = SRTClassifier(random_state=0, n_jobs=-1).fit(X.mean(3), y)
print(f"In grey: {in_grey.score(X_test.mean(3), y_test):.0%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.imshow(np.vstack([np.hstack(X_test[y_test == k][:8]) for k in range(4)]))
left.set(title="Test images, one class a row", xticks=[], yticks=[])
GrammarDisplay.from_estimator(classifier, n_samples=8, ax=right)
right.set_title("What the grammars expect")
plt.show()
