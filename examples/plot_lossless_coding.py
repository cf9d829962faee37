"""
Lossless coding
===============

``code_length`` is the number of bits that an arithmetic coder spends on an image when it predicts
each pixel by the mixture over all quadtrees. The published model has a fixed prior. By default the
prior is fitted, here on another photograph, and the predictions are refined as the image is read.
"""

import io

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from skimage import data

from sksrt import QuadtreeARSegmenter


def png_length(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "png", optimize=True)
    return 8 * buffer.tell()


training = [data.astronaut()[..., 1]]
published = QuadtreeARSegmenter(
    4, min_block_size=1, split_prob=0.5, coef_prior=(0, 1), noise_prior=(1, 1)
)
coders = {
    "PNG": png_length,
    "Published model": published.fit(training).code_length,
    "Defaults": QuadtreeARSegmenter().fit(training).code_length,
}
images = {name: getattr(data, name)() for name in ("camera", "coins", "brick", "text")}

figure, ax = plt.subplots(layout="constrained")
for place, (name, coder) in enumerate(coders.items()):
    rates = [coder(image) / image.size for image in images.values()]
    ax.bar_label(ax.bar(4 * np.arange(len(images)) + place, rates, 1, label=name), fmt="%.2f")
ax.set_xticks(4 * np.arange(len(images)) + 1, images)
ax.set_ylabel("Bits a pixel")
figure.legend(loc="outside upper center", ncols=3)
plt.show()
