"""
Textures
========

A crop of a surface has no layout to learn. The held-out images choose ``Texture``, whose states
have no place. On the right are the patches that its terminals learned.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from sksrt import SRTClassifier
from sksrt.plotting import TerminalDisplay

rng = np.random.default_rng(0)

photographs = [data.brick(), data.grass(), data.gravel(), data.text()]


def crops(photographs, n_each):
    y = np.repeat(np.arange(len(photographs)), n_each)
    corners = [rng.integers(np.array(photographs[k].shape[:2]) - 32) for k in y]
    return np.array(
        [photographs[k][a : a + 32, b : b + 32] for k, (a, b) in zip(y, corners, strict=True)]
    ), y


# Training crops come from the upper halves, and test crops from the lower ones.
X, y = crops([image[: len(image) // 2] for image in photographs], 8)
X_test, y_test = crops([image[len(image) // 2 :] for image in photographs], 50)
classifier = SRTClassifier(random_state=0, n_jobs=-1).fit(X, y)
print(classifier.init_, classifier.emission_, sep="\n")
print(f"Accuracy: {classifier.score(X_test, y_test):.0%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.imshow(np.vstack([np.hstack(X_test[y_test == k][:8]) for k in range(4)]), "gray")
left.set(title="Test images, one class a row", xticks=[], yticks=[])
TerminalDisplay.from_estimator(classifier, ax=right)
right.set_title("Learned terminals")
plt.show()
