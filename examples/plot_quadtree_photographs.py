"""
Quadtrees of photographs
========================

Fit the prior on one photograph, and find the likeliest quadtree of others. A block stays whole for
as long as one autoregressive model explains it, however busy it looks. A lower prior probability
of a split asks for more evidence before each cut.
"""

import matplotlib.pyplot as plt
from skimage import data

from sksrt import QuadtreeARSegmenter
from sksrt.plotting import QuadtreeDisplay

training = [data.astronaut()[..., 1]]
segmenters = {
    "learned prior": QuadtreeARSegmenter().fit(training),
    "split_prob=1e-15": QuadtreeARSegmenter(split_prob=1e-15).fit(training),
}

figure, axes = plt.subplots(2, 2, figsize=(10, 9), width_ratios=[1, 1.27], layout="constrained")
for row, (name, segmenter) in zip(axes, segmenters.items(), strict=True):
    for ax, image in zip(row, [data.camera(), data.coins()], strict=True):
        display = QuadtreeDisplay.from_estimator(segmenter, image, ax=ax)
        ax.set_title(f"{name}: {display.tree.n_leaves} leaves")
plt.show()
