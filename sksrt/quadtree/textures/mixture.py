"""A texture as a mixture of regressions, of which each cell chooses one, and its EM updates.

Each cell also draws its own noise precision for every layer.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from ..model import writable
from ..normal_gamma import LeafPrior, gamma_shape, unpack
from .layers import CELL, Cells, Layer

_HALF_SIZES = np.arange(CELL**2 + 1) / 2


@dataclass(frozen=True)
class Textures:
    """The components of every texture. Each array's axes start (texture, component)."""

    layers: tuple[Layer, ...]
    blend: np.ndarray  # of the channels, for the coarse layers
    labels: np.ndarray  # what the user calls each texture; several may share one
    log_weights: np.ndarray
    theta: tuple[np.ndarray, ...]  # one array for each layer
    shape: np.ndarray  # of the gamma distribution of τ, with layers last
    rate: np.ndarray

    @property
    def names(self) -> np.ndarray:
        """The labels in rising order, each once."""
        return np.unique(self.labels)

    @classmethod
    def plain(cls, layers: tuple[Layer, ...], blend: np.ndarray) -> "Textures":
        """Return the layers' priors as one texture of one component."""
        theta = tuple(layer.prior.mean[None, None] for layer in layers)
        shape = np.array([[[layer.prior.shape for layer in layers]]])
        rate = np.array([[[layer.prior.rate for layer in layers]]])
        return cls(layers, blend, np.zeros(1, np.uint8), np.zeros((1, 1)), theta, shape, rate)

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Textures":
        """Undo :func:`dataclasses.asdict`."""
        layers = tuple(
            Layer(**{**layer, "prior": LeafPrior(**writable(layer["prior"]))})
            for layer in state["layers"]
        )
        return cls(**{**writable(state), "layers": layers})

    def select(self, chosen: Any) -> "Textures":
        """Return the textures at some indices."""
        arrays = {
            name: getattr(self, name)[chosen] for name in ("labels", "log_weights", "shape", "rate")
        }
        return replace(self, theta=tuple(each[chosen] for each in self.theta), **arrays)

    def with_tone_weight(self, weight: float) -> "Textures":
        """Weigh anew the layers of tone, which come last, one for each channel."""
        n_channels = len(self.blend)
        tones = (replace(layer, weight=weight) for layer in self.layers[-n_channels:])
        return replace(self, layers=(*self.layers[:-n_channels], *tones))

    def filters(self, index: int) -> np.ndarray:
        """Return a row for each component that turns one layer's design into its error."""
        theta = self.theta[index].reshape(self.log_weights.size, -1)
        return np.column_stack([theta, np.full(len(theta), -1.0)])

    def log_likelihood(self, index: int, sizes: np.ndarray, log_growth: np.ndarray) -> np.ndarray:
        """Return a layer's weighted term, given ``log(1 + squared errors / (2 rate))``.

        It leaves out what all components share.
        """
        shape, rate = self.shape[..., index, None], self.rate[..., index, None]
        by_size = gammaln(shape + _HALF_SIZES) - gammaln(shape)
        # Rates count from the prior's, because float32 has no digits to spare for their units.
        by_size -= _HALF_SIZES * np.log(rate / self.layers[index].prior.rate)
        weight = self.layers[index].weight
        terms = _by_size(-weight * (shape + _HALF_SIZES), sizes) * log_growth
        terms += _by_size(weight * by_size, sizes)
        return terms


class Appraisal(NamedTuple):
    """How well some textures fit each cell. Axes are (texture[, component], cell)."""

    fits: np.ndarray  # log likelihoods
    components: np.ndarray  # each one's share within its texture
    growths: list[np.ndarray]  # for each layer, τ's posterior rate over its prior rate
    grain_fits: np.ndarray  # the first component's log likelihoods under the fine layers alone


def appraise(textures: Textures, cells: Cells) -> Appraisal:
    """Score every cell under every component."""
    log_joint = np.zeros((*textures.log_weights.shape, len(cells.is_known)), np.float32)
    growths = []
    for index, statistics in enumerate(cells.statistics):
        filters = textures.filters(index)
        i, j = np.tril_indices(filters.shape[1])
        products = filters[:, i] * filters[:, j] * np.where(i == j, 0.5, 1)
        products /= textures.rate[..., index].reshape(-1, 1)
        growth = np.empty(log_joint.shape, np.float32)
        np.clip(products @ statistics[:-2], 0, 1e30, out=growth.reshape(len(products), -1))
        growth += 1
        log_joint += textures.log_likelihood(index, statistics[-1], np.log(growth))
        growths.append(growth)
        if len(growths) == len(textures.blend):  # each channel's fine layer comes first
            grain_fits = log_joint[:, 0].copy()
    return Appraisal(*mix_components(textures, log_joint), growths, grain_fits)


def mix_components(textures: Textures, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each texture's log likelihood, and its components' shares, overwriting ``logs``."""
    logs += textures.log_weights[..., None].astype(np.float32)
    peak = logs.max(1, keepdims=True)
    logs -= peak
    shares = np.exp(np.maximum(logs, -30, out=logs), out=logs)  # the floor keeps off subnormals
    total = shares.sum(1, keepdims=True)
    shares /= total
    return (peak + np.log(total))[:, 0], shares


def maximize(
    textures: Textures, cells: Cells, growths: list[np.ndarray], chances: np.ndarray
) -> Textures:
    """Refit each component to its ``chances`` of the cells, and to one pseudo-cell from the prior.

    ``textures`` and ``growths`` tell each cell's precision, and are broadcast to ``chances``.
    """
    theta, shapes, rates = [], [], []
    for index, (layer, statistics) in enumerate(
        zip(textures.layers, cells.statistics, strict=True)
    ):
        prior, sizes, growth = layer.prior, statistics[-1], growths[index]
        shape, rate = textures.shape[..., index, None] + _HALF_SIZES, textures.rate[..., index]
        own = chances if sizes.all() else chances * (sizes > 0)
        counts = own.sum(2, dtype=float)
        weights = _by_size(shape, sizes) / growth * own
        digammas = _by_size(digamma(shape), sizes) - np.log(growth)
        log_tau = (own * digammas).sum(2) - counts * np.log(rate)
        log_tau = (log_tau + digamma(prior.shape) - np.log(prior.rate)) / (counts + 1)
        tau = (weights.sum(2) / rate + prior.shape / prior.rate) / (counts + 1)
        shapes.append(gamma_shape(np.log(tau) - log_tau))
        rates.append(shapes[-1] / tau)

        sums = weights.reshape(counts.size, -1).astype(float) @ statistics[:-2].T
        grams = unpack(sums.T) / np.broadcast_to(rate, counts.shape).reshape(-1, 1, 1)
        if layer.scale > 1:  # with one value a cell, a choice of regressions would fit anything
            grams = grams.reshape(*counts.shape, *grams.shape[1:]).sum(1).repeat(counts.shape[1], 0)
        ridge = prior.precision * prior.shape / prior.rate
        pulls = grams[:, :-1, -1] + ridge @ prior.mean
        solved = np.linalg.solve(grams[:, :-1, :-1] + ridge, pulls[..., None])
        theta.append(solved.reshape(*counts.shape, -1))
    counts = chances.sum(2, dtype=float) + 1
    return replace(
        textures,
        labels=np.arange(len(counts), dtype=np.uint8),
        log_weights=np.log(counts / counts.sum(1, keepdims=True)),
        theta=tuple(theta),
        shape=np.stack(shapes, axis=2),
        rate=np.stack(rates, axis=2),
    )


def _by_size(table: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Look up ``table[..., size]`` for each cell, or only once if all cells have one size."""
    sizes = sizes[:1] if sizes.min() == sizes.max() else sizes
    return table.astype(np.float32).take(sizes.astype(np.intp), -1)
