"""
Samples and imputation
======================

A density draws new images, and fills in missing pixels. Small digits get a grammar of parts over
single pixels. Enlarged ones get a mosaic, whose terminals emit 4×4 pixels at once.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

from sksrt import SRTDensity

figure, axes = plt.subplots(8, figsize=(8, 7.6), layout="constrained")
small = load_digits().images[:1000]
sets = small, zoom(small[:500] * 15, (1, 3, 3)).clip(0, 255).round()
for rows, images in zip((axes[:4], axes[4:]), sets, strict=True):
    density, new = SRTDensity(random_state=0, n_jobs=-1).fit(images[12:]), images[:12]
    holed, side = new.copy(), new.shape[1]
    holed[:, side * 3 // 8 : side * 6 // 8, side // 4 : side * 3 // 4] = np.nan
    pictures = {
        "Data": new,
        "Samples": density.sample(12),
        "Holes": holed,
        "Imputed": density.impute(holed),
    }
    for ax, (title, row) in zip(rows, pictures.items(), strict=True):
        ax.imshow(np.hstack(row), "gray", vmin=0, vmax=images.max())
        ax.set(ylabel=title, xticks=[], yticks=[], facecolor="lightblue")
plt.show()
