"""A classifier's labelled images, made into one clean sample a class."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_opening

from .._images import Images, as_float
from .._parameters import generator_for
from ..grammar.intake import Intake, Probe
from .sample import Converted, Rows, Sample

_PROBE_IMAGES, _PROBE_VALUES = 200, 2**21
_HELD_VALUES = 2**23  # a training set up to this size is cleaned once, and kept
_LENDERS, _BORROWERS, _SMALLEST_REGION = 200, 1000, 3


@dataclass(frozen=True)
class Labelled:
    """Images as the user gave them, with each one's class, counted from 0, and weight."""

    images: Images
    codes: np.ndarray
    weights: np.ndarray

    def samples(self, intake: Intake | None) -> dict[int, Sample]:
        """Return each class's distinct images, in an order that their names do not affect."""
        batch, samples = self._taken_in(intake), {}
        for code in np.unique(self.codes[self.weights > 0]).tolist():
            rows = np.flatnonzero(self.codes == code)
            samples[code] = Sample.distinct(Rows(batch, rows), self.weights[rows])
        return dict(sorted(samples.items(), key=lambda item: item[1].signature()))

    def samples_like(self, others: dict[int, Sample], intake: Intake) -> dict[int, Sample]:
        """Return the images of other :meth:`samples`, in their order, through another intake."""
        batch = self._taken_in(intake)
        return {k: Sample(Rows(batch, s.images.index), s.weights) for k, s in others.items()}

    def _taken_in(self, intake: Intake | None) -> Images | Converted:
        if intake is None:
            return self.images
        batch = Converted(self.images, intake.pixels, (len(self.images), *intake.canvas))
        return batch[np.arange(len(self.images))] if np.prod(batch.shape) <= _HELD_VALUES else batch

    def probe(self, plain: Intake, seed: int) -> Probe:
        """Return a few distinct images of each class."""
        rng = generator_for(seed, "intake")
        samples = list(self.samples(plain).values())
        each = max(min(_PROBE_IMAGES, _PROBE_VALUES // self.images[0].size) // len(samples), 1)
        rows = [sample.some(each, rng).images.index for sample in samples]
        labels = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
        return Probe([self.images[row] for row in np.concatenate(rows)], labels)


def in_units(samples: dict[int, Sample], unit: float) -> dict[int, Sample]:
    """Divide the samples' weights by the weight that counts as one image."""
    return {k: Sample(sample.images, sample.weights / unit) for k, sample in samples.items()}


def with_regions_lent(samples: dict[int, Sample], seed: int) -> dict[int, Sample]:
    """Fill each region that a class has never shown from each of the other classes in turn.

    Left unobserved, it would be vague for that class and sharp for its rivals, who would win there.
    """
    rng, each = generator_for(seed, "lending"), max(_LENDERS // len(samples), 1)
    shown = {code: as_float(sample.some(each, rng).images) for code, sample in samples.items()}
    square, lent = np.ones((_SMALLEST_REGION,) * 2, bool), dict(samples)
    for code, sample in samples.items():
        is_unseen = np.isnan(shown[code]).all((0, 3))
        if not is_unseen.any() or is_unseen.all() or len(samples) == 1:
            continue
        for chunk in sample.chunks():
            is_unseen &= np.isnan(chunk).all((0, 3))
        lenders = np.concatenate([images for other, images in shown.items() if other != code])
        is_unseen = binary_opening(is_unseen & ~np.isnan(lenders).all((0, 3)), square)
        if is_unseen.any():
            sample, n_holes = (
                sample.some(_BORROWERS, rng),
                np.isnan(lenders[:, is_unseen]).sum((1, 2)),
            )
            lenders = lenders[n_holes <= np.median(n_holes)]
            images = np.array(sample.images, float)
            turns = np.linspace(0, len(lenders), len(images), endpoint=False).astype(int)
            images[:, is_unseen] = lenders[turns][:, is_unseen]
            lent[code] = Sample.of(images, sample.weights)
    return lent
