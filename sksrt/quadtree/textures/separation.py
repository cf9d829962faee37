"""The evidence that two textures are two, and not parts of one.

No real texture is the same throughout, so the likelihood of the pixels always prefers more of them.
Whole blocks are therefore the unit. Each has a score, the log likelihood ratio of the pair, and two
models of the scores are compared. In one they are normal about a plane, as when light or
perspective drifts. In the other they also step, and the labels and their border must be paid for.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from .layers import Cells
from .mixture import Appraisal

_BLOCK = 8  # in cells
_SPECK = 2.5  # in cells; anything that this blur removes is part of the pattern around it
_STRONGEST_LEAD = 20.0  # in nats, for one cell
_LEAST_NOISE = 0.01  # as a share of the step's variance; flat regions would have none
_LABEL_COST, _BORDER_COST = 0.42, 0.7  # in nats, for a block and for the side of one


class Separations(NamedTuple):
    """A symmetric matrix of each kind, over pairs of textures."""

    losses: np.ndarray  # how much worse the scores are explained if the pair is merged
    log_odds: np.ndarray  # of two textures against one, by BIC


class _Pieces(NamedTuple):
    """The cells that one texture has in one block, for every texture and block."""

    textures: np.ndarray
    areas: np.ndarray  # in blocks
    leads: np.ndarray  # the mean log likelihood ratio of the piece's texture to each texture
    places: np.ndarray


def separations(appraisal: Appraisal, chances: np.ndarray, cells: Cells) -> Separations:
    """Weigh every pair, given how they fit the cells and the cells' posteriors over textures."""
    blurred = gaussian_filter(chances.reshape(-1, *cells.grid), _SPECK, axes=(2, 3), truncate=2)
    labels = blurred.argmax(0).ravel()
    n_blocks = np.bincount(labels, cells.is_known, len(chances))[:, None] / _BLOCK**2 + 1e-9
    borders = _border_lengths(labels, cells, len(chances)) / _BLOCK
    # One texture can drift into another only so far as they touch.
    contacts = np.minimum(borders / np.sqrt(np.minimum(n_blocks, n_blocks.T)), 1)
    # Uneven light swamps the full score, but not that of the fine grain.
    views = [_cut_pieces(fits, labels, cells) for fits in (appraisal.fits, appraisal.grain_fits)]
    # Each texture was fitted to its own cells, which alone would open this gap between them.
    optimism = cells.n_parameters * (1 / n_blocks + 1 / n_blocks.T) / _BLOCK**2
    ratios = np.max([_step_to_noise(pieces, contacts, optimism) for pieces in views], axis=0)
    # As many blocks count from each side, or a few odd ones would outweigh two wide regions.
    n_both = 4 * n_blocks * n_blocks.T / (n_blocks + n_blocks.T)
    losses = n_both / 2 * np.log1p(ratios)
    losses -= _BORDER_COST * borders
    return Separations(losses, losses - _LABEL_COST * n_both - np.log(np.maximum(n_both, np.e)))


def _step_to_noise(pieces: _Pieces, contacts: np.ndarray, optimism: np.ndarray) -> np.ndarray:
    """Return the variance of each pair's scores that is due to a step, over the rest."""
    n_textures = pieces.leads.shape[1]
    shares = (pieces.textures == np.arange(n_textures)[:, None]) * pieces.areas
    n_blocks = shares.sum(1)[:, None] + 1e-9
    means, centres = shares @ pieces.leads / n_blocks, shares @ pieces.places / n_blocks
    variances = np.maximum(shares @ pieces.leads**2 / n_blocks - means**2, 0)

    # The slope of the scores within the two textures explains part of the gap between them.
    offsets = pieces.places - centres[pieces.textures]
    levers = shares[:, None] * offsets.T
    spreads, trends = levers @ offsets + np.eye(2), (levers @ pieces.leads).swapaxes(1, 2)
    slopes = np.linalg.solve(
        spreads[:, None] + spreads, (trends - trends.swapaxes(0, 1))[..., None]
    )
    drifts = contacts * np.sum(slopes[..., 0] * (centres[:, None] - centres), axis=2)
    step_variance = np.maximum(means + means.T - optimism - np.maximum(drifts, 0), 0) ** 2 / 4
    noise_variance = (variances + variances.T) / 2 + _LEAST_NOISE * step_variance + 1e-6
    return step_variance / noise_variance


def _cut_pieces(fits: np.ndarray, labels: np.ndarray, cells: Cells) -> _Pieces:
    known = np.flatnonzero(cells.is_known)
    item, row, column = np.unravel_index(known, cells.grid)
    blocks = np.ravel_multi_index((item, row // _BLOCK, column // _BLOCK), cells.grid)
    keys, piece_of_cell = np.unique(blocks * len(fits) + labels[known], return_inverse=True)
    sizes = np.bincount(piece_of_cell)

    def means(rows: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(piece_of_cell, each) / sizes for each in rows]).T

    leads = (fits[labels[known], known] - fits[:, known]).clip(-_STRONGEST_LEAD, _STRONGEST_LEAD)
    return _Pieces(
        keys % len(fits), sizes / _BLOCK**2, means(leads), means(np.array([row, column]))
    )


def _border_lengths(labels: np.ndarray, cells: Cells, n_textures: int) -> np.ndarray:
    """Count the sides of cells between each pair of textures."""
    maps, size = np.where(cells.is_known, labels, n_textures).reshape(cells.grid), n_textures + 1
    counts = sum(
        np.bincount((one * size + other).ravel(), minlength=size**2)
        for one, other in ((maps[:, 1:], maps[:, :-1]), (maps[:, :, 1:], maps[:, :, :-1]))
    )
    between = np.reshape(counts, (size, size))[:-1, :-1]
    return between + between.T
