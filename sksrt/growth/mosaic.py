"""A grammar whose regions have prototypes, and whose cells are tiles from a shared dictionary."""

from dataclasses import dataclass, replace

import numpy as np

from .._images import as_float
from .._parallel import parallel_map
from .._state import saved_as
from ..emissions import KINDS, Alphabet, Survey, normalize
from ..emissions.cells import Cells
from ..grammar import Grammar
from ..grammar.plane import no_counts
from ..learning.em import Fit
from ..learning.sample import Sample
from ..learning.training_set import TrainingSet
from ..structure import Structure
from ..structure.blocks import ROWS
from ..structure.runs import ragged
from ..structure.trees import UNCUT, areas, balanced_tree, fixed_extents, tree_structure
from .base import Candidate, Size, Strategy
from .grower import Grower
from .prototypes import label_regions

_MOST_PIXELS = 2**22  # that the tiles are learned from
_MOST_POSTERIORS = 2**25  # tiles times cells times the images that a grammar is grown from
_MOST_RULES, _USUAL_RULES = 2**24, 3 * 2**19
_FEWEST_STATES, _MOST_STATES, _MOST_ASKED = 6, 192, 512
_FULL_AREA = 6  # smaller regions, in cells, have fewer prototypes in proportion
# The pseudo-counts that a state's rules share, and the part of them that goes to any child at all.
_TILE_PRIOR, _PART_PRIOR, _TO_ANY = 3, 0.25, 0.05
_SMALLEST_SIDE, _MOST_CHANNELS = 12, 4  # for init="prototypes" to take a mosaic


@saved_as("Mosaic")
class Mosaic(Strategy):
    """Prototypes for every region, down to cells of 4×4 grey levels that are modelled jointly.

    It needs ``emission="grey"``. All cells draw on one learned dictionary of tiles, so the model is
    small and needs no distorted copies. ``n_states`` is the most prototypes of any one region.

    Examples
    --------
    >>> from skimage import data
    >>> from sksrt import SRTDensity
    >>> crops = data.brick()[:64].reshape(4, 16, 32, 16).swapaxes(1, 2).reshape(-1, 16, 16)
    >>> SRTDensity(random_state=0).fit(crops).init_
    Mosaic()
    """

    @staticmethod
    def suits(survey: Survey, kind: type[Alphabet]) -> bool:
        """Tell whether ``init="prototypes"`` may take a mosaic for a density."""
        is_large = min(survey.shape) >= _SMALLEST_SIDE and survey.n_channels <= _MOST_CHANNELS
        return kind.name == Cells.name and is_large and survey.is_picture

    def candidates(self, survey: Survey) -> list[Candidate]:
        """Return the one kind of terminal that has tiles."""
        return [Candidate(self, KINDS[Cells.name], belief=1)]

    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Learn the dictionary of tiles, and settle the number of prototypes."""
        if kind.name != Cells.name:
            raise ValueError(f'Mosaic needs emission="{Cells.name}", not "{kind.name}".')
        survey, rng = training.survey, training.rng("tiles")
        each = max(_MOST_PIXELS // int(np.prod(survey.shape)) // len(training.samples), 1)
        chosen = [sample.some(each, rng) for sample in training.samples]
        images = np.concatenate([as_float(sample.images) for sample in chosen])
        weights = np.concatenate([normalize(sample.weights) for sample in chosen])
        alphabet = Cells.learn(survey, images, weights, rng)
        n_cells, sizes = (
            len(alphabet.grid[0][1:]) * len(alphabet.grid[1][1:]),
            np.arange(_MOST_ASKED + 1),
        )
        n_rules = n_cells * sizes * (alphabet.n_tiles * 2 / _FULL_AREA + 0.65 * sizes)
        supported = min(0.4 * training.typical_size, float(np.sum(n_rules < _USUAL_RULES)))
        n_states = size.n_states or int(np.clip(supported, _FEWEST_STATES, _MOST_STATES))
        if n_rules[min(n_states, 3 * max(map(len, training.samples)))] > _MOST_RULES:
            raise ValueError(
                f"With n_states={n_states}, a mosaic of these images is past the limit of "
                f"{_MOST_RULES:,} rules. Use fewer states."
            )
        return MosaicGrower(Mosaic(), alphabet, n_states)


@saved_as("mosaic grower")
@dataclass(frozen=True)
class MosaicGrower(Grower):
    """Grows mosaics with up to ``n_states`` prototypes of a region."""

    init: Mosaic
    alphabet: Cells
    n_states: int

    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Cluster the regions, and count which prototypes and tiles follow which."""
        per_image = self.alphabet.values_per_image(self.alphabet.shape, self.alphabet.n_tiles)
        some = sample.some(_MOST_POSTERIORS // per_image, rng)
        found = list(parallel_map(self._describe, [(c,) for c in some.chunks()], n_jobs))
        tiles, points = map(np.concatenate, zip(*found, strict=True))
        tree = balanced_tree(tiles.shape[1:3], 1)
        # Large regions are few, and need many prototypes for their parts to belong together.
        shares = np.minimum(areas(tree[tree["axis"] != UNCUT]) / _FULL_AREA, 1)
        states = label_regions(tree, points, np.ceil(self.n_states * shares), rng, n_jobs)

        weights = (some.weights / some.weights.mean()).astype(np.float32)
        rows = tiles.reshape(-1, tiles.shape[3])[: 2**15]
        alike = np.linalg.matrix_power(normalize(rows.T.astype(float) @ rows + 1e-6), 2)
        counts, priors = [], []
        for node, own in zip(tree, states, strict=True):
            members = (np.arange(own.max() + 1)[:, None] == own) * weights
            if node["axis"] == UNCUT:
                counts.append(members @ tiles[:, node["start"][0], node["start"][1]] + 1e-12)
                priors.append(_TILE_PRIOR * _backed_off(counts[-1] @ alike))
            else:
                below = states[node["children"][0]]
                counts.append(members @ np.eye(below.max() + 1)[below] + 1e-12)
                # Two steps: to a child, back to a parent that uses it, and on to its children.
                forth, back = normalize(counts[-1]), normalize(counts[-1].T)
                priors.append(_PART_PRIOR * _backed_off(counts[-1] @ back @ forth))
        # As the prior, the clusters keep EM from fitting so many rules to so few images.
        tables = [count + prior for count, prior in zip(counts, priors, strict=True)]
        prior = np.concatenate([table.ravel() for table in tables], dtype=float)
        structure = _structure(tree, np.array([table.shape for table in tables]), self.alphabet)
        blocks, parents = structure.blocks, structure.rule_parents
        root, stop = (
            np.repeat(blocks[name] > 0, blocks["n_states"]) * 1.0
            for name in ("is_root", "terminal")
        )
        rules, emissions = (
            prior / np.bincount(parents, prior)[parents],
            np.eye(self.alphabet.n_tiles),
        )
        grammar = Grammar(structure, self.alphabet, root, rules, stop, emissions)
        return Fit(grammar, replace(no_counts(grammar), rules=prior).compact())

    def _describe(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior of each cell's tile, and coordinates for clustering."""
        scores = self.alphabet.cell_statistics(images, self.alphabet.grid)
        odds = np.exp(np.maximum(scores - scores.max(-1, keepdims=True), -20))
        tiles = normalize(odds * self.alphabet.tiles.shares)
        return tiles.astype(np.float32), self.alphabet.embed(tiles).astype(np.float32)


def _backed_off(counts: np.ndarray) -> np.ndarray:
    """Return each row's frequencies, mixed with those of all rows."""
    return (1 - _TO_ANY) * normalize(counts) + _TO_ANY * normalize(counts.sum(0) + 1e-3)


def _structure(tree: np.ndarray, shapes: np.ndarray, alphabet: Cells) -> Structure:
    """Return the tree with tiles under its leaves. ``shapes`` are those of the nodes' rules.

    Every rule has two children, so a cell splits into its tile and a region of no height.
    """
    is_cell = tree["axis"] == UNCUT
    place = np.cumsum(1 + 2 * is_cell) - 1
    nodes, cells = np.repeat(tree, 1 + 2 * is_cell), place[is_cell]
    nodes["children"][place[~is_cell]] = place[tree["children"][~is_cell]]
    nodes["axis"][cells], nodes["children"][cells] = ROWS, cells[:, None] - [2, 1]
    nodes["start"][cells - 1, ROWS] = nodes["stop"][cells - 1, ROWS]
    n_states = np.full(len(nodes), alphabet.n_tiles)
    n_states[place] = shapes[:, 0]
    owner, rank = ragged(shapes.prod(1))
    listed = np.column_stack(np.divmod(rank, shapes[owner, 1]))
    extents = fixed_extents(nodes)
    structure = tree_structure(nodes, alphabet.grid, extents, n_states, shapes.prod(1), listed)
    structure.splits["stride"] = shapes[:, 1]
    shared = np.where(structure.emission_of < 0, -1, structure.emission_of % alphabet.n_tiles)
    return replace(structure, emission_of=shared.astype(np.int16))
