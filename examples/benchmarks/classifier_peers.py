"""The classifiers that a user might pick instead, with fit and predict on uint8 images."""

from functools import cache

import numpy as np
import torch
from skimage.feature import hog, local_binary_pattern
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from torch import nn
from torch.nn import functional

STEPS, BATCH, RATE = 1000, 64, 5e-3


def greys(images):
    return images.mean(3) if images.ndim == 4 else images


def as_tensor(images):
    pixels = torch.tensor(images / 255).float()
    return pixels.movedim(3, 1) if images.ndim == 4 else pixels.unsqueeze(1)


def logistic_on(describe):
    steps = FunctionTransformer(describe), StandardScaler(), LogisticRegression(max_iter=500)
    return make_pipeline(*steps)


def hog_features(images):
    cell = max(images.shape[1] // 7, 3)
    return np.stack([hog(grey, 9, (cell, cell), (2, 2)) for grey in greys(images)])


def lbp_features(images):
    """The roots of the frequencies of uniform local binary patterns, at three radii."""
    counts = np.zeros((len(images), 3, 59))
    for row, grey in zip(counts, greys(images).astype(np.uint8), strict=True):
        for radius in 1, 2, 3:
            patterns = local_binary_pattern(grey, 8, radius, "nri_uniform")
            row[radius - 1] = np.bincount(patterns.astype(int).ravel(), minlength=59) / grey.size
    return np.sqrt(counts).reshape(len(images), -1)


@cache
def dinov2():
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval()


@torch.no_grad()
def dinov2_tokens(images):
    """The class token and then the 8×8 patches' tokens, of each image scaled to 112 pixels."""
    tokens = []
    for batch in as_tensor(images).expand(-1, 3, -1, -1).split(50):
        large = functional.interpolate(batch, size=112, mode="bicubic")
        tokens.append(dinov2()((large - 0.45) / 0.226).last_hidden_state.numpy())
    return np.concatenate(tokens)


def dinov2_features(images):
    whole, patches = np.split(dinov2_tokens(images), [1], 1)
    return np.hstack([whole[:, 0], patches.mean(1)])


class WarpCNN:
    """Three convolutional stages, trained for 1,000 steps under random affine warps."""

    def __init__(self, seed=0):
        self.seed = seed

    @staticmethod
    def _standardised(images):
        pixels, axes = as_tensor(images), (1, 2, 3)
        return (pixels - pixels.mean(axes, True)) / (pixels.std(axes, keepdim=True) + 0.01)

    def _network(self, n_channels, height):
        stride, layers = 2 if height > 40 else 1, []
        for width in 16, 32, 64:
            layers.append(nn.Conv2d(n_channels, width, 2 * stride + 1, stride, padding=stride))
            layers += [nn.BatchNorm2d(width), nn.ReLU()]
            layers.append(nn.MaxPool2d(2) if width < 64 else nn.AdaptiveMaxPool2d(2))
            n_channels, stride = width, 1
        layers += [nn.Flatten(), nn.Dropout(0.3), nn.Linear(4 * 64, len(self.classes_))]
        return nn.Sequential(*layers).to(memory_format=torch.channels_last)

    def fit(self, X, y):
        torch.manual_seed(self.seed)
        self.classes_, codes = np.unique(y, return_inverse=True)
        pixels, codes = self._standardised(X), torch.tensor(codes)
        self.net_ = self._network(*pixels.shape[1:3])
        optimizer = torch.optim.AdamW(self.net_.parameters(), RATE, weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=STEPS)
        for _ in range(STEPS):
            drawn = torch.randint(len(X), (BATCH,))
            batch, affine = pixels[drawn], torch.eye(2, 3) + 0.12 * torch.randn(BATCH, 2, 3)
            places = functional.affine_grid(affine, batch.shape, align_corners=False)
            batch = functional.grid_sample(batch, places, "bilinear", "border", False)
            optimizer.zero_grad()
            functional.cross_entropy(self.net_(batch), codes[drawn], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
        return self

    @torch.no_grad()
    def predict_proba(self, X):
        return self.net_.eval()(self._standardised(X)).double().softmax(1).numpy()

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(1)]


PEERS = {
    "CNN": WarpCNN,
    "HOG": lambda seed: make_pipeline(FunctionTransformer(hog_features), SVC(C=10)),
    "LBP": lambda seed: logistic_on(lbp_features),
    "DINOv2": lambda seed: logistic_on(dinov2_features),
}
