"""What the segmenter makes of images: a whole tree, a map of pixels or a short descriptor."""

import numpy as np

from .forest import bands
from .model import Model
from .posterior import Trees, likeliest_trees
from .textures.maps import texture_maps
from .textures.mixture import Textures
from .tree import Quadtree
from .wild import missing_pixels, without_wild_values

OUTPUTS = "depth", "labels", "textures", "features"


def segment(
    model: Model, textures: Textures | None, image: np.ndarray, n_jobs: int | None
) -> Quadtree:
    """Return all that is known of one image's likeliest tree and of its textures."""
    images = without_wild_values(image[None], model.value_range)
    (tree,) = likeliest_trees(model, images, n_jobs).quadtrees()
    if (missing := missing_pixels(images)) is not None:
        tree.missing = missing[0]
    if textures is not None:
        labels, chances = texture_maps(model, textures, images, True, n_jobs)
        tree.textures, tree.texture_proba = labels[0], None if chances is None else chances[0]
    return tree


def transform(
    model: Model, textures: Textures | None, output: str, images: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return one row for each image."""
    if textures is not None and output == "textures":
        return texture_maps(model, textures, images, False, n_jobs).labels.reshape(len(images), -1)
    trees = likeliest_trees(model, images, n_jobs)
    if output != "features":
        pixels = trees.pixel_depths() if output == "depth" else trees.pixel_labels()
        return pixels.reshape(len(images), -1)
    missing = missing_pixels(images)
    if missing is not None:
        missing[missing.all((1, 2))] = False  # an empty image is described by the prior
    if textures is None:
        return _describe(trees, missing)
    maps = texture_maps(model, textures, images, False, n_jobs).labels
    counts = np.zeros((len(images), len(textures.names)))
    for rows in bands(maps.shape[1], maps[:, 0].size):
        is_known = True if missing is None else ~missing[:, rows]
        counts += np.transpose(
            [np.sum((maps[:, rows] == k) & is_known, (1, 2)) for k in textures.names]
        )
    return np.hstack([_describe(trees, missing), counts / counts.sum(1, keepdims=True)])


def feature_names(model: Model, textures: Textures | None) -> list[str]:
    """Name the columns of the descriptor."""
    estimates = [
        f"theta_c{prior.channel}_{'constant' if channel < 0 else f'c{channel}y{dy}x{dx}'}"
        for prior in model.priors
        for channel, dy, dx in prior.taps[:-1]
    ]
    estimates += [f"log_tau_c{prior.channel}" for prior in model.priors]
    return [
        "log_evidence_per_pixel",
        *(f"area_at_depth_{d}" for d in range(_n_depths(model))),
        *(f"{moment}_{name}" for moment in ("mean", "std") for name in estimates),
        *(f"area_of_texture_{k}" for k in (textures.names if textures else ())),
    ]


def _n_depths(model: Model) -> int:
    return len(model.splitting_levels(model.n_levels(*model.largest_shape))) + 1


def _describe(trees: Trees, missing: np.ndarray | None) -> np.ndarray:
    """Summarise each tree's leaves, weighted by their known pixels."""
    (top, left, bottom, right), starts = trees.boxes().T, trees.labels[:, 0, 0]
    areas = (bottom - top) * (right - left)
    if missing is not None:
        labels = trees.pixel_labels()
        for rows in bands(missing.shape[1], missing[:, 0].size):
            leaves = labels[:, rows] + starts[:, None, None]
            areas -= np.bincount(leaves[missing[:, rows]], minlength=len(areas))
    n_pixels, n_leaves = np.add.reduceat(areas, starts), np.diff(starts, append=len(areas))
    areas = areas / n_pixels.repeat(n_leaves)

    def average(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(areas[:, None] * values, starts)

    # Depths count from the largest training image's root, so that each means one size of block.
    extra_levels = trees.model.n_levels(*trees.model.largest_shape) - trees.forest.n_levels
    n_depths = _n_depths(trees.model)
    depths = (trees.leaf_depths().astype(int) + extra_levels).clip(0, n_depths - 1)
    estimates = np.hstack([trees.leaves.theta, np.log(trees.leaves.tau)])
    means = average(estimates)
    spreads = average((estimates - means.repeat(n_leaves, 0)) ** 2)
    by_depth = average(depths[:, None] == np.arange(n_depths))
    assert trees.log_evidence is not None  # only sampled trees have none
    return np.column_stack([trees.log_evidence / n_pixels, by_depth, means, spreads**0.5])
