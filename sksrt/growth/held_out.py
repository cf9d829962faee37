"""Scores of training images under quick grammars that were grown without them."""

import numpy as np

from .._images import as_float
from .._parallel import parallel_map
from ..grammar import Grammar
from ..grammar.inference import log_likelihoods
from ..learning.calibration import fit_temperature
from ..learning.sample import Sample
from ..learning.training_set import TrainingSet
from .base import Grower

_MOST_HELD_OUT = 400
_SHARPENING = 0.85  # the final grammars are better than the quick ones


def held_out_temperature(grower: Grower, training: TrainingSet, n_jobs: int | None) -> float:
    """Return the temperature that suits a third of the images, held out."""
    quick, samples = grower.for_rehearsal(), training.samples
    if quick is None or len(samples) < 2:
        return 1.0
    share, rng = max(_MOST_HELD_OUT // len(samples), 1), training.rng("held out")
    tasks = [(quick, sample, share, *rng.spawn(1)) for sample in samples]
    grammars, held_out = zip(*parallel_map(_hold_out, tasks, n_jobs), strict=True)
    labels = np.repeat(np.arange(len(samples)), [len(images) for images in held_out])
    scores = log_likelihoods(grammars, np.concatenate(held_out), True, n_jobs)
    n_independent = min(sum(map(len, samples)) / 3, len(labels))
    return _SHARPENING * fit_temperature(scores, labels, n_independent)


def _hold_out(
    grower: Grower, sample: Sample, share: int, rng: np.random.Generator
) -> tuple[Grammar, np.ndarray]:
    sample, n_held = sample.some(len(sample), rng), min(-(-len(sample) // 3), share)
    # A lone image has to serve on both sides.
    grammar = grower.grow(sample[n_held:] or sample, rng, n_jobs=1).grammar
    return grammar, as_float(sample.images[:n_held])
