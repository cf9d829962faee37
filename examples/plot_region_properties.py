"""
Measuring regions around a no-data area
=======================================

Survey images mark what was not seen with NaN, or with a code such as -9999. The segmenter leaves
such pixels out, counts the textures in the rest, and numbers the regions as
:func:`skimage.measure.regionprops` expects.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.measure import regionprops

from sksrt import QuadtreeARSegmenter
from sksrt.plotting import QuadtreeDisplay

y, x = np.indices((400, 512))
lakes = (np.hypot(y - 110, x - 110) < 70) | (np.hypot(y - 290, 0.7 * (x - 330)) < 65)
image = np.where(x + 25 * np.sin(y / 40) < 290, data.grass()[:400], data.gravel()[:400])
image = np.where(lakes, np.random.default_rng(0).normal(70, 3, y.shape), image)
image[x - 0.9 * y > 390] = image[np.hypot(y - 220, x - 200) < 40] = -9999

segmenter = QuadtreeARSegmenter(n_textures="auto").fit([image])
tree = segmenter.segment(image)

ax = QuadtreeDisplay(tree, image).plot(kind="borders").ax_
ax.set_title(f"{segmenter.n_textures_} textures, and their regions of over 2,000 pixels")
for region in regionprops(tree.regions, image):
    if region.area <= 2000:
        continue
    label = f"{region.area:,.0f} pixels\nmean {region.intensity_mean:.0f}"
    ax.text(*region.centroid[::-1], label, ha="center", va="center", backgroundcolor="white")
plt.show()
