"""
Inpainting
==========

``inpaint`` fills masked pixels from the known ones on every side. Each block's own autoregressive
model carries edges and stripes across a gap, where a smooth fill blurs them.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import inpaint_biharmonic

from sksrt import QuadtreeARSegmenter

segmenter = QuadtreeARSegmenter(random_state=0).fit([data.astronaut()[..., 1] / 255])
image = data.camera()[290:450, 210:370] / 255
y, x = np.indices(image.shape)
losses = np.random.default_rng(0).random(image.shape) < 0.5, (y % 24 >= 16) & (x % 24 >= 16)

figure, axes = plt.subplots(2, 3, figsize=(10, 7.2), layout="constrained")
for row, lost in zip(axes, losses, strict=True):
    damaged = np.where(lost, np.nan, image)
    pictures = {f"{lost.mean():.0%} lost": damaged}
    for name, filled in {
        "Biharmonic": inpaint_biharmonic(image * ~lost, lost),
        "Quadtree": segmenter.inpaint(image, lost),
    }.items():
        pictures[f"{name}: {peak_signal_noise_ratio(image, filled):.1f} dB"] = filled
    for ax, (title, picture) in zip(row, pictures.items(), strict=True):
        ax.imshow(picture, "gray", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[], facecolor="tab:blue")
plt.show()
