"""
Read a page from ten examples of each digit
===========================================

``locate`` finds the lines, parts the digits that touch, and reads them. The classifier learned from
light 8×8 digits; the page has dark ones, three times as large, on a noisy and unevenly lit ground.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.transform import rescale
from sklearn.datasets import load_digits

from sksrt import SRTClassifier
from sksrt.plotting import PageDisplay

digits, rng = load_digits(), np.random.default_rng(0)
examples = np.concatenate(
    [rng.permutation(np.flatnonzero(digits.target[:900] == k))[:10] for k in range(10)]
)
classifier = SRTClassifier(random_state=0, n_jobs=-1)
classifier.fit(digits.images[examples], digits.target[examples])

ink, written = np.zeros((170, 330)), []
for top in range(16, 140, 38):
    left = rng.integers(8, 30)
    while left < 300:
        k = rng.integers(900, 1797)
        glyph = rescale(digits.images[k] / 16, 3, order=3, mode="constant")
        glyph, row = glyph[:, glyph.max(0) > 0.3], top + rng.integers(-2, 3)
        place = ink[row : row + 24, left : left + glyph.shape[1]]
        np.maximum(place, glyph, out=place)
        left += glyph.shape[1] + rng.choice([0, 2, 4, 22])
        written.append(digits.target[k])
page = np.linspace(200, 240, 330) - 170 * ink + rng.normal(0, 6, ink.shape)

figure, ax = plt.subplots(figsize=(8, 4.4), layout="constrained")
found = PageDisplay.from_estimator(classifier, page, ax=ax).figures
print("written", *written)
print("read   ", *found.labels)
plt.show()
