"""
Segmenting from scribbles
=========================

A stroke or two names each kind of region, and the textures are then learned from every pixel. The
result carries the labels of the strokes, and ``texture_proba`` says where it is unsure.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from sksrt import QuadtreeARSegmenter
from sksrt.plotting import QuadtreeDisplay

image = data.immunohistochemistry()
STAINED, UNSTAINED = 1, 2
scribbles = np.full(image.shape[:2], -1)
scribbles[60:65, 60:150] = scribbles[190:195, 300:360] = STAINED
scribbles[300:305, 160:250] = scribbles[420:425, 420:490] = UNSTAINED

segmenter = QuadtreeARSegmenter().fit([image], scribbles=[scribbles])
tree = segmenter.segment(image)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.3), layout="constrained")
left.imshow(image)
left.imshow(np.ma.masked_less(scribbles, 0), "winter", interpolation="nearest")
left.set(title="A micrograph and four strokes", xticks=[], yticks=[])
QuadtreeDisplay(tree, image).plot(middle, kind="borders")
middle.set_title(f"{np.mean(tree.textures == STAINED):.0%} is stained")
chances = tree.texture_proba[..., list(segmenter.texture_labels_).index(STAINED)]
figure.colorbar(right.imshow(chances, vmin=0, vmax=1))
right.set(title="Probability of stain", xticks=[], yticks=[])
plt.show()
