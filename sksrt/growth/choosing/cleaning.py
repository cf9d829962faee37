"""Whether specks that are common in a classifier's training images are faults, or the picture."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from ...grammar import Grammar
from ...grammar.intake import Intake, Probe
from ...grammar.specks import FEW
from ...learning.classes import Labelled, in_units, with_regions_lent
from ...learning.sample import Sample
from ...learning.training_set import TrainingSet, weight_unit
from ..stencil import may_be_stencils
from .classes import Choice, ClassChooser

_DOUBTFUL_THRESHOLD = 4.5  # pictures seldom call for a higher one
_LEAST_STRICT_THRESHOLD, _STRICTER = 2.0, 0.7  # the second is a share of the usual one
# What keeping specks must save in log loss: in its standard errors, and in nats.
_CLEAR_SAVING, _LEAST_SAVING = 2.0, 1.0


class Cleaning(NamedTuple):
    """Training images as one intake leaves them, with their weights in ``weight_unit``."""

    intake: Intake | None
    samples: dict[int, Sample]
    weight_unit: float
    chooser: ClassChooser


class _Others(NamedTuple):
    """The thresholds that are worth a trial beside the usual one."""

    stricter: list[float]
    laxer: list[None]


@dataclass(frozen=True)
class CleaningChooser:
    """Chooses how a classifier takes images in, and then its planes."""

    batch: Labelled
    seed: int
    make_chooser: Callable[[TrainingSet], ClassChooser]

    def choose(self, init: Any, emission: Any, speck_threshold: Any) -> tuple[Cleaning, Choice]:
        """Resolve whatever the three parameters leave open."""
        if isinstance(init, Grammar):  # it takes the images as they are
            given = self._cleaning(None, self.batch.samples(None))
            return given, given.chooser.choose(init, emission)
        plain = Intake.plain(self.batch.images)
        probe = self.batch.probe(plain, self.seed)
        intake = plain.adapted_to(probe, speck_threshold)
        usual = self._cleaning(intake, self.batch.samples(intake))
        others = _other_thresholds(intake, probe) if speck_threshold == "auto" else _Others([], [])
        if any(others) and _is_worth_a_trial(usual.chooser):
            stricter, laxer = ([plain.adapted_to(probe, each) for each in some] for some in others)
            best = self._best([*stricter, intake, *laxer])
            # A density sums to 1 only if it is given every pixel, so it must learn from them all.
            if not (choice := best.chooser.choose(init, emission)).is_density:
                return best, choice
        return usual, usual.chooser.choose(init, emission)

    def _cleaning(self, intake: Intake | None, samples: dict[int, Sample]) -> Cleaning:
        samples = with_regions_lent(samples, self.seed) if intake else samples
        samples = in_units(samples, unit := weight_unit(samples.values()))
        training = TrainingSet(list(samples.values()), self.seed)
        return Cleaning(intake, samples, unit, self.make_chooser(training))

    def _best(self, intakes: list[Intake]) -> Cleaning:
        """Clean by the first intake, unless a later one, which keeps more, does clearly better."""
        best, samples = intakes[0], self.batch.samples(intakes[0])
        first = self._cleaning(best, samples)
        least = first.chooser.losses_of(pose := first.chooser.usual_pose())
        for intake in intakes[1:]:
            # With the same folds, the losses can be paired.
            rival = self._cleaning(intake, self.batch.samples_like(samples, intake))
            savings = least - (losses := rival.chooser.losses_of(pose))
            by_chance = _CLEAR_SAVING * savings.std() * len(savings) ** 0.5
            if savings.sum() > max(by_chance, _LEAST_SAVING):
                best, least = intake, losses
        return first if best is first.intake else self._cleaning(best, self.batch.samples(best))


def _is_worth_a_trial(chooser: ClassChooser) -> bool:
    """Tell whether there is evidence, and the specks are no flipped bits that a stencil models."""
    values = chooser.training.survey.values
    is_binary = values is not None and len(values) == 2
    return chooser.has_evidence and not (is_binary and may_be_stencils(chooser.training))


def _other_thresholds(intake: Intake, probe: Probe) -> _Others:
    usual, others = cast(float, intake.speck_threshold), _Others([], [])
    if _DOUBTFUL_THRESHOLD < usual < np.inf:
        but_for_a_few = replace(intake, speck_threshold=np.inf).usual_speck_threshold(probe, FEW)
        if (strict := max(but_for_a_few, _LEAST_STRICT_THRESHOLD)) < _STRICTER * usual:
            others.stricter.append(strict)
    with_far_ones = replace(intake, speck_threshold=None).usual_speck_threshold(probe)
    if with_far_ones > max(usual, _DOUBTFUL_THRESHOLD):
        others.laxer.append(None)
    return others
