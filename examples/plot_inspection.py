"""
Inspection from a few good images
=================================

Five photographs of a good coin, each a pixel or two off and under sensor noise, are enough to find
a faint spot or scratch. Forty tiles of good gravel are enough to find a crack.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, draw

from sksrt import SRTOutlierDetector
from sksrt.plotting import AnomalyDisplay

rng = np.random.default_rng(0)
corners = rng.integers(-2, 3, (9, 2)) + np.array([166, 122])
coins = np.array([data.coins()[y : y + 64, x : x + 64] for y, x in corners])
coins = coins + rng.normal(0, 4, coins.shape)
coins[-3][draw.disk((24, 38), 2.5)] -= 35
coins[-2][draw.line(36, 20, 44, 36)] -= 45
coins[-1][draw.disk((9, 52), 4)] += 25

tiles = rng.permutation(data.gravel().reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64))
for column in 0, 1:
    tiles[-3][draw.line(10, 12 + column, 44, 40 + column)] = 0
tiles[-2][draw.disk((40, 24), 8)] = 255
tiles[-1] = data.brick()[100:164, 100:164]

figure, axes = plt.subplots(4, 4, figsize=(8, 8.4), layout="constrained")
for rows, good, new in (axes[:2], coins[:5], coins[-4:]), (axes[2:], tiles[:40], tiles[-4:]):
    detector = SRTOutlierDetector(random_state=0).fit(good)
    for (plain, tinted), image, verdict in zip(rows.T, new, detector.predict(new), strict=True):
        plain.imshow(image, "gray")
        plain.set(xticks=[], yticks=[], title="good" if verdict == 1 else "refused")
        AnomalyDisplay.from_estimator(detector, image, ax=tinted)
plt.show()
