"""
Faces under any light
=====================

Each face is lit from a random side, so the light changes the pixels more than the person does. The
held-out images choose terminals that ignore it. On the right are the patches that they learned.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.transform import resize
from sklearn.svm import SVC

from sksrt import SRTClassifier
from sksrt.plotting import TerminalDisplay

rng = np.random.default_rng(0)

faces = resize(data.lfw_subset()[:12], (12, 32, 32))


def photographs(n_each):
    y, (rows, columns) = np.repeat(np.arange(12), n_each), np.mgrid[-1:1:32j, -1:1:32j]
    angles, edges = rng.uniform([0, -0.5], [2 * np.pi, 0.5], (len(y), 2)).T[..., None, None]
    light = 0.08 + 1 / (1 + np.exp(6 * (edges + rows * np.cos(angles) + columns * np.sin(angles))))
    moved = [np.roll(face, rng.integers(-1, 2, 2), (0, 1)) for face in faces[y]]
    return light * moved + rng.normal(0, 0.01, light.shape), y


(X, y), (X_test, y_test) = photographs(3), photographs(20)
classifier = SRTClassifier(random_state=0, n_jobs=-1).fit(X, y)
svc = SVC().fit(X.reshape(len(X), -1), y)
print("Terminals:", classifier.emission_)
ours, theirs = classifier.score(X_test, y_test), svc.score(X_test.reshape(240, -1), y_test)
print(f"sksrt {ours:.0%}, SVC {theirs:.0%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.imshow(np.vstack([np.hstack(X_test[y_test == k][:8]) for k in range(4)]), "gray")
left.set(title="Test images, one class a row", xticks=[], yticks=[])
TerminalDisplay.from_estimator(classifier, ax=right)
right.set_title("Learned terminals")
plt.show()
