"""The training images of all groups: one for each class, or a density's only one."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from .._images import as_float
from .._parameters import generator_for
from ..emissions import Survey
from ..grammar.frames import Frame
from .held_out import HeldOut
from .sample import Sample

_PROBE_IMAGES, _PROBE_VALUES = 200, 2**21

Result = TypeVar("Result")


def weight_unit(samples: Iterable[Sample]) -> float:
    """Return the weight that counts as one image against the priors: that of a typical one."""
    return float(np.median(np.concatenate([sample.weights for sample in samples])))


@dataclass(frozen=True)
class TrainingSet:
    """The samples of the groups that have images, and the seed of everything learned from them."""

    samples: list[Sample]
    seed: int
    _known: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Return the result of work that several candidates need."""
        if key not in self._known:
            self._known[key] = work()
        return self._known[key]

    def rng(self, purpose: str) -> np.random.Generator:
        """Return the random stream for one purpose."""
        return generator_for(self.seed, purpose)

    @property
    def typical_size(self) -> float:
        """The harmonic mean of the groups' distinct images, which heeds the scarce ones most."""
        return len(self.samples) / sum(1 / len(sample) for sample in self.samples)

    @cached_property
    def survey(self) -> Survey:
        """What the images are like."""
        probes = [as_float(sample.images) for sample in self.probe_samples()]
        labels = np.repeat(np.arange(len(probes)), list(map(len, probes)))
        chunks = (chunk for sample in self.samples for chunk in sample.chunks())
        return Survey.of(chunks, np.concatenate(probes), labels)

    def probe_samples(self) -> list[Sample]:
        """Return a few images of each group, which stand for all in a survey."""
        most = min(_PROBE_IMAGES, _PROBE_VALUES // int(np.prod(self.samples[0].images.shape[1:])))
        each, rng = max(most // len(self.samples), 1), self.rng("survey")
        return [sample.some(each, rng) for sample in self.samples]

    def survey_through(self, frame: Frame | None) -> Survey:
        """Return what the images are like in a frame."""
        if frame is None:
            return self.survey
        probe = self.once(("probe", frame), lambda: frame.likeliest(self.survey.probe))
        return replace(self.survey, probe=probe, values=None, is_integer=False)

    @cached_property
    def held_out(self) -> HeldOut:
        """The images on which strategies are compared."""
        return HeldOut.of(self.samples, self.rng("held out"))
