"""
Texture segmentation
====================

With ``n_textures``, leaves choose among a few shared texture models, learned from the image itself
with no labels, and "auto" finds their number. The three regions here have the same mean and
contrast.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.metrics import adjusted_rand_score

from sksrt import QuadtreeARSegmenter
from sksrt.plotting import QuadtreeDisplay

y, x = np.indices((320, 320))
truth = np.where(np.hypot(y - 150, x - 170) < 85, 2, x > 160 + 40 * np.sin(y / 45))
crops = [texture[:320, :320] for texture in (data.brick(), data.grass(), data.gravel())]
image = np.choose(truth, [(crop - crop.mean()) / crop.std() for crop in crops])

segmenter = QuadtreeARSegmenter(n_textures="auto").fit([image])
tree = segmenter.segment(image)
agreement = adjusted_rand_score(truth.ravel(), tree.textures.ravel())

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5.3), layout="constrained")
left.imshow(image, "gray")
left.set(title="Brick, grass and gravel", xticks=[], yticks=[])
QuadtreeDisplay(tree, image).plot(right)
right.set_title(f"{segmenter.n_textures_} textures found: adjusted Rand index {agreement:.2f}")
plt.show()
