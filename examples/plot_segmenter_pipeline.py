"""
The segmenter in a pipeline
===========================

``output="features"`` sums up each image's tree and leaves in a few dozen numbers. Here they
classify small patches of three textures, beside histograms of local binary patterns. Training and
test patches come from different halves of each photograph.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.feature import local_binary_pattern
from skimage.util import view_as_blocks
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sksrt import QuadtreeARSegmenter


def pattern_histograms(patches):
    codes = [local_binary_pattern(patch, 8, 1, "nri_uniform")[1:-1, 1:-1] for patch in patches]
    return np.sqrt([np.bincount(each.astype(int).ravel(), minlength=59) for each in codes])


textures = np.stack([data.brick(), data.grass(), data.gravel()])
top, bottom = view_as_blocks(textures, (3, 16, 16)).reshape(2, -1, 3, 16, 16)
X, X_test = np.concatenate(np.random.default_rng(0).permutation(top)), np.concatenate(bottom)
y = np.arange(len(X)) % 3

sizes = [5, 15, 50, 150, 500]
figure, ax = plt.subplots(layout="constrained")
for name, features in {
    "QuadtreeARSegmenter": QuadtreeARSegmenter(output="features"),
    "Local binary patterns": FunctionTransformer(pattern_histograms),
}.items():
    model = make_pipeline(features, StandardScaler(), LogisticRegression())
    scores = [model.fit(X[: 3 * n], y[: 3 * n]).score(X_test, y) for n in sizes]
    ax.semilogx(sizes, scores, "o-", label=name)
ax.set(xlabel="Training patches of 16×16 in each class", ylabel="Test accuracy")
ax.legend()
plt.show()
