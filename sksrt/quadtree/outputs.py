"""What ``transform`` makes of a batch of images: a map of pixels or a short descriptor."""

import numpy as np

from .model import Model
from .posterior import Trees, likeliest_trees
from .textures import Textures, texture_maps

OUTPUTS = "depth", "labels", "textures", "features"


def transform(
    model: Model, textures: Textures | None, output: str, images: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return one row for each image."""
    maps = None
    if textures is not None and output in ("textures", "features"):
        maps = texture_maps(model, textures, images, n_jobs).reshape(len(images), -1)
        if output == "textures":
            return maps
    trees = likeliest_trees(model, images, n_jobs)
    if output != "features":
        pixels = trees.pixel_depths() if output == "depth" else trees.pixel_labels()
        return pixels.reshape(len(images), -1)
    if textures is None or maps is None:
        return _describe(trees)
    shares = [np.mean(maps == texture, axis=1) for texture in range(textures.n_textures)]
    return np.column_stack([_describe(trees), *shares])


def feature_names(model: Model, textures: Textures | None, height: int, width: int) -> list[str]:
    """Name the columns of the descriptor."""
    estimates = [
        f"theta_c{prior.channel}_{'constant' if channel < 0 else f'c{channel}y{dy}x{dx}'}"
        for prior in model.priors
        for channel, dy, dx in prior.taps[:-1]
    ]
    estimates += [f"log_tau_c{prior.channel}" for prior in model.priors]
    return [
        "log_evidence_per_pixel",
        *(f"area_at_depth_{d}" for d in range(_n_depths(model, model.n_levels(height, width)))),
        *(f"{moment}_{name}" for moment in ("mean", "std") for name in estimates),
        *(f"area_of_texture_{k}" for k in range(textures.n_textures if textures else 0)),
    ]


def _n_depths(model: Model, n_levels: int) -> int:
    return len(model.splitting_levels(n_levels)) + 1


def _describe(trees: Trees) -> np.ndarray:
    """Summarise each tree's leaves, weighted by their areas."""
    (top, left, bottom, right), n_pixels = trees.boxes().T, trees.shape[0] * trees.shape[1]
    areas, starts = (bottom - top) * (right - left) / n_pixels, trees.labels[:, 0, 0]

    def average(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(areas[:, None] * values, starts)

    depths = np.arange(_n_depths(trees.model, trees.forest.n_levels))
    estimates = np.hstack([trees.leaves.theta, np.log(trees.leaves.tau)])
    means = average(estimates)
    spreads = average((estimates - means.repeat(np.diff(starts, append=len(areas)), 0)) ** 2)
    by_depth = average(trees.leaf_depths()[:, None] == depths)
    assert trees.log_evidence is not None  # only sampled trees have none
    return np.column_stack([trees.log_evidence / n_pixels, by_depth, means, spreads**0.5])
