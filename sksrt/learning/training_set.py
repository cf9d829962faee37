"""The training images of all groups: one for each class, or a density's only one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._images import as_float
from .._parameters import generator_for
from ..emissions import Survey
from .sample import Sample

_PROBE_IMAGES, _PROBE_VALUES = 200, 2**21


@dataclass(frozen=True)
class TrainingSet:
    """The samples of the groups that have images, and the seed of everything learned from them."""

    samples: list[Sample]
    seed: int

    def rng(self, purpose: str) -> np.random.Generator:
        """Return the random stream for one purpose."""
        return generator_for(self.seed, purpose)

    @property
    def mean_size(self) -> float:
        """The number of distinct images in an average group."""
        return float(np.mean([len(sample) for sample in self.samples]))

    @cached_property
    def survey(self) -> Survey:
        """What the images are like."""
        most = min(_PROBE_IMAGES, _PROBE_VALUES // int(np.prod(self.samples[0].images.shape[1:])))
        each, rng = max(most // len(self.samples), 1), self.rng("survey")
        probe = np.concatenate([as_float(sample.some(each, rng).images) for sample in self.samples])
        return Survey.of((chunk for sample in self.samples for chunk in sample.chunks()), probe)
