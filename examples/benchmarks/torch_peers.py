"""The peers that need PyTorch: a small convolutional network, and the dense center recursion."""

import numpy as np
import torch
from torch import nn


class ShiftCNN:
    """Two convolutional stages, trained for 1,000 steps on images shifted by up to 2 pixels."""

    def __init__(self, seed=0):
        self.seed = seed

    def _tensor(self, images):
        return torch.tensor(images / self.scale_).float()[:, None]

    def fit(self, X, y):
        torch.manual_seed(self.seed)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.scale_, (height, width) = X.max(), X.shape[1:]
        padded, codes = nn.functional.pad(self._tensor(X), (2, 2, 2, 2)), torch.tensor(codes)
        layers = []
        for n_in, n_out in (1, 16), (16, 32):
            layers += [nn.Conv2d(n_in, n_out, 3, padding=1), nn.BatchNorm2d(n_out)]
            layers += [nn.ReLU(), nn.MaxPool2d(2)]
        layers += [nn.Flatten(), nn.Linear(32 * (height // 4) * (width // 4), 128), nn.ReLU()]
        self.net_ = nn.Sequential(*layers, nn.Dropout(0.3), nn.Linear(128, len(self.classes_)))
        optimizer = torch.optim.AdamW(self.net_.parameters(), 3e-3)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=1000)
        for _ in range(1000):
            rows = torch.randint(len(X), (64,))
            groups = zip(rows.chunk(8), torch.randint(5, (8, 2)).tolist(), strict=True)
            crops = [padded[g][..., y : y + height, x : x + width] for g, (y, x) in groups]
            optimizer.zero_grad()
            nn.functional.cross_entropy(self.net_(torch.cat(crops)), codes[rows]).backward()
            optimizer.step()
            schedule.step()
        return self

    @torch.no_grad()
    def predict_proba(self, X):
        return self.net_.eval()(self._tensor(X)).double().softmax(1).numpy()

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(1)]


def random_probabilities(n_states, n_symbols, seed=0):
    """Return the root, rules and terminals of a dense grammar."""
    rng = np.random.default_rng(seed)
    rules = rng.dirichlet(np.ones(2 * n_states**2), n_states).reshape(n_states, 2, n_states, -1)
    terminals = rng.dirichlet(np.ones(n_symbols), n_states)
    return rng.dirichlet(np.ones(n_states)), rules / 2, terminals / 2


def torch_center(images, root, rules, terminals):
    """Return the paper's log P(u), batched over images and positions. Takes tensors."""
    n_images, height, width = images.shape
    center = {(1, 1): terminals.T[images]}
    log_scale = {(1, 1): torch.zeros(n_images, height, width, dtype=root.dtype)}
    for h, w in list(np.argwhere(np.ones((height, width))) + 1)[1:]:
        ny, nx = height - h + 1, width - w + 1
        stacked = [((d, w), (h - d, w), d, 0) for d in range(1, h)]
        abreast = [((h, d), (h, w - d), 0, d) for d in range(1, w)]
        cuts = {axis: found for axis, found in enumerate([stacked, abreast]) if found}

        def sides(table, found, ny=ny, nx=nx):
            first = [table[a][:, :ny, :nx] for a, *_ in found]
            return first, [table[b][:, y : y + ny, x : x + nx] for _, b, y, x in found]

        scales = {
            axis: torch.stack(list(map(torch.add, *sides(log_scale, found))), -1)
            for axis, found in cuts.items()
        }
        top, total = torch.cat(list(scales.values()), -1).amax(-1, keepdim=True), 0
        for axis, found in cuts.items():
            first, second = sides(center, found)
            first = torch.stack(first, -1) * (scales[axis] - top).exp()[..., None, :]
            pairs = first @ torch.stack(second, -2)
            total = total + pairs.flatten(-2) @ rules[:, axis].flatten(1).T
        peak = total.amax(-1, keepdim=True).detach()
        center[h, w], log_scale[h, w] = total / peak, (top + peak.log())[..., 0]
    return (center[height, width][:, 0, 0] @ root).log() + log_scale[height, width][:, 0, 0]
