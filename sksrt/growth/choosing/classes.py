"""A classifier's strategies, terminals and weights, chosen by held-out training images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..._parallel import in_threads
from ...emissions import KINDS
from ...grammar import Grammar
from ...learning import calibration
from ...learning.training_set import TrainingSet
from ..base import Candidate, Size, Strategy
from ..blend import Blend
from ..dense import Dense
from ..given import GivenGrower
from ..grower import Grower
from ..parts import Parts
from ..stencil import Stencil, may_be_stencils
from ..texture import Texture
from .trial import Trial

_STRATEGIES = Parts(), Texture()  # those whose candidates "prototypes" weighs
# The log loss, in nats, that a plane which uses brightness must save, since it costs the model its
# indifference to units and lighting. A figure on a plain ground should be known in any tone.
_PRICE_OF_BRIGHTNESS, _PRICE_OF_BRIGHTNESS_ON_PLAIN_GROUND = 0.5, 4.0
_HOPELESS_FACTOR, _HOPELESS_MARGIN = 1.5, 3  # of the best errors so far, in a glimpse
# The final grammars are far better where the held-out image was a large share of its class. These
# are sizes of class, and what the fitted temperature is multiplied by at each.
_SHARPENING = (2, 3, 5, 10, 30), (0.35, 0.5, 0.8, 0.95, 1.0)
# With one image a class nothing shows how hard the task is. The scores then get the spread, in
# nats, that suits such tasks on average.
_BLIND_SPREAD, _BLIND_SPREAD_ON_PLAIN_GROUND = 0.9, 3.3


@dataclass(frozen=True)
class Choice:
    """A classifier's planes, the parsed one first, and how their scores become probabilities.

    ``size_effect`` times a class's ``calibration.scarcity`` is what its scores fall short by.
    """

    growers: tuple[Grower, ...]
    weights: tuple[float, ...] = (1.0,)
    temperature: float = 1.0
    size_effect: float = 0.0

    @property
    def init(self) -> Any:
        """The ``init`` that gives these planes with no choice to make."""
        inits = [grower.init for grower in self.growers]
        return Blend(inits, list(self.weights)) if len(inits) > 1 else inits[0]

    @property
    def emission(self) -> str | tuple[str, ...]:
        """The ``emission`` that goes with ``init``."""
        names = tuple(grower.alphabet.name for grower in self.growers)
        return names if len(names) > 1 else names[0]

    @property
    def is_density(self) -> bool:
        """Whether every plane's probabilities sum to 1 over the images."""
        return all(grower.alphabet.is_density for grower in self.growers)


@dataclass
class ClassChooser:
    """Makes a classifier's choice. ``verbose`` counts the rehearsals as they end."""

    training: TrainingSet
    size: Size
    n_jobs: int | None = None
    verbose: bool = False
    _report: Callable[[], Any] = bool
    _trials: dict[tuple[Strategy, type], Trial] = field(default_factory=dict)
    _poses: dict[Strategy, Strategy] = field(default_factory=dict)

    def choose(self, init: Any, emission: Any) -> Choice:
        """Resolve whatever ``init`` and ``emission`` leave open."""
        if isinstance(init, Grammar):
            return Choice((GivenGrower(init),))
        if not self.verbose:
            return self._choose(init, emission)
        with tqdm(desc="Choosing", unit=" rehearsals") as bar:
            self._report = bar.update
            return self._choose(init, emission)

    def _choose(self, init: Any, emission: Any) -> Choice:
        if isinstance(init, Blend):
            return self._given_blend(init, emission)
        if init != "prototypes":
            return self._finish([self._best(Dense() if init == "random" else init, emission)], [1])
        trials = [trial for each in _STRATEGIES for trial in self._trials_of(each, emission)]
        trials = trials or [self._best(Parts(), emission)]
        trials = self._one_of_a_kind(self._hopeful(trials) if self.has_evidence else trials)
        if self._takes_stencils(emission, trials):
            return self._finish([self._best(Stencil(), emission)], [1])
        return self._finish(*_by_importance(trials, self._weights(trials)))

    def usual_pose(self) -> Strategy:
        """Return the default's first strategy, in its best pose."""
        return self._posed(_STRATEGIES[0])

    def losses_of(self, pose: Strategy) -> np.ndarray:
        """Return each held-out image's log loss under a strategy's usual terminals."""
        return calibration.image_losses(*self._evidence([self._usual(pose)]))

    @cached_property
    def _is_real(self) -> np.ndarray:
        """Which held-out images are new to the grammars that score them."""
        return ~self.training.held_out.is_lone

    @property
    def has_evidence(self) -> bool:
        """Whether there are classes to tell apart, and any has an image to spare."""
        return len(self.training.samples) > 1 and bool(self._is_real.any())

    def _trial(self, candidate: Candidate) -> Trial:
        trial = Trial(candidate, self.training, self.size, self.n_jobs, self._report)
        return self._trials.setdefault((candidate.strategy, candidate.kind), trial)

    def _usual(self, pose: Strategy) -> Trial:
        return self._trial(pose.candidates(self.training.survey)[0])

    def _posed(self, strategy: Strategy) -> Strategy:
        """Return the strategy in the pose that its usual terminals do clearly best in."""
        if strategy in self._poses:
            return self._poses[strategy]
        best, *others = strategy.poses(self.training)

        def loss(pose: Strategy) -> float:
            return self._loss([self._usual(pose)])

        chance_gain = 2 * np.sqrt(self._is_real.sum())  # in nats: what luck alone can save
        if others and self.has_evidence:
            self._rehearse_cheap([self._usual(pose) for pose in (best, *others)])
        for pose in others if len(self.training.samples) > 1 else ():
            # From one image a class nothing shows that a figure's place is to be trusted.
            if not self.has_evidence or (
                loss(best) - loss(pose) > pose.pose_price * (loss(best) + chance_gain)
            ):
                best = pose
        return self._poses.setdefault(strategy, best)

    def _trials_of(self, strategy: Strategy, emission: str) -> list[Trial]:
        candidates = self._posed(strategy).candidates(self.training.survey)
        trials = (self._trial(each) for each in candidates if emission in ("auto", each.kind.name))
        return list({id(trial): trial for trial in trials}.values())

    def _best(self, strategy: Strategy, emission: str) -> Trial:
        """Return the one candidate of a strategy that does best alone."""
        trials = self._trials_of(strategy, emission)
        trials = trials or [
            self._trial(Candidate(self._posed(strategy), KINDS[emission], belief=1))
        ]
        if len(trials) == 1 or not self.has_evidence:
            return trials[0]
        trials = self._hopeful(trials)
        return min(trials, key=lambda trial: self._loss([trial]) + self._price(trial))

    def _one_of_a_kind(self, trials: list[Trial]) -> list[Trial]:
        """Keep the best of any candidates that differ only in their strategy's parameters."""
        alike: dict[tuple[type, type], list[Trial]] = {}
        for trial in trials:
            alike.setdefault(trial.family, []).append(trial)
        return [
            min(group, key=lambda trial: self._loss([trial]))
            if group[1:] and self.has_evidence
            else group[0]
            for group in alike.values()
        ]

    def _evidence(self, trials: list[Trial]) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores that all the trials have, and their labels: of real images if any."""
        n_rows, n_classes = min(trial.scores.shape for trial in trials)
        is_real = self._is_real[:n_rows]
        rows = np.flatnonzero(is_real | ~is_real.any())
        scores = np.array([trial.scores[rows, :n_classes] for trial in trials])
        return scores, self.training.held_out.labels[rows]

    def _price(self, trial: Trial) -> float:
        if not trial.candidate.kind.uses_brightness:
            return 0.0
        is_plain = self.training.survey.has_plain_ground
        return _PRICE_OF_BRIGHTNESS_ON_PLAIN_GROUND if is_plain else _PRICE_OF_BRIGHTNESS

    def _loss(self, trials: list[Trial]) -> float:
        return calibration.fit_weights(*self._evidence(trials), np.zeros(len(trials))).loss

    def _rehearse_cheap(self, trials: list[Trial]) -> list[Trial]:
        """Rehearse side by side the candidates that have a closed form, and return those."""
        cheap = [trial for trial in trials if trial.candidate.kind.shares_covariance]
        by_terminals: dict[tuple[Any, ...], list[Trial]] = {}  # those alike share much work
        for trial in cheap:
            by_terminals.setdefault(
                (*trial.family, trial.candidate.strategy.finds_figures), []
            ).append(trial)

        def rehearse(alike: list[Trial]) -> None:
            for trial in alike:
                trial.rehearse(self.n_jobs if len(by_terminals) == 1 else 1)

        in_threads([partial(rehearse, alike) for alike in by_terminals.values()], self.n_jobs)
        return cheap

    def _hopeful(self, trials: list[Trial]) -> list[Trial]:
        """Rehearse the candidates, and drop a costly one if a glimpse shows it far behind."""
        kept = self._rehearse_cheap(trials)
        for trial in (trial for trial in trials if not trial.candidate.kind.shares_covariance):
            own, best = self._glimpsed_errors(trial, kept) if kept else (0, 0)
            if own <= _HOPELESS_FACTOR * best + _HOPELESS_MARGIN * trial.rehearsal.promise:
                kept.append(trial)
        return kept

    def _glimpsed_errors(self, trial: Trial, rivals: list[Trial]) -> tuple[int, int]:
        """Return a candidate's errors in a glimpse, and the fewest of its rivals' there."""
        rows, scores = trial.rehearsal.glimpse(self.n_jobs)
        labels, n_classes = self.training.held_out.labels[rows], scores.shape[1]
        tables = [scores, *(rival.scores[rows, :n_classes] for rival in rivals)]
        own, *others = (int(np.sum(table.argmax(1) != labels)) for table in tables)
        return own, min(others)

    def _takes_stencils(self, emission: str, rivals: list[Trial]) -> bool:
        """Tell whether stencils do as well. Where they fit they are exact, and stand alone."""
        if (emission != "auto" and not KINDS[emission].is_density) or not may_be_stencils(
            self.training
        ):
            return False
        if not self.has_evidence:
            return len(self.training.samples) == 1
        own, best = self._glimpsed_errors(self._best(Stencil(), emission), rivals)
        return own <= best

    def _weights(self, trials: list[Trial]) -> np.ndarray:
        beliefs = np.array([trial.candidate.belief for trial in trials])
        if len(trials) == 1 or len(self.training.samples) == 1:
            return np.eye(len(trials))[0]
        if self.has_evidence:
            prices = np.array([self._price(trial) for trial in trials])
            promises = np.array([trial.rehearsal.promise for trial in trials])
            weights = calibration.select_planes(*self._evidence(trials), beliefs, prices)
            is_wide = np.array(
                [t.scores.shape[1] == self.training.held_out.n_classes for t in trials]
            )
            if not is_wide.all() and not weights[~is_wide].any():  # the rest have more evidence
                weights[is_wide] = self._weights([trials[k] for k in np.flatnonzero(is_wide)])
            return weights * promises
        weights, believed = np.zeros(len(trials)), np.flatnonzero(beliefs >= beliefs.max() / 2)
        scores, _ = self._evidence([trials[k] for k in believed])
        weights[believed] = [
            (beliefs[k] or 1) / calibration.spread(plane)
            for k, plane in zip(believed, scores, strict=True)
        ]
        return weights

    def _given_blend(self, blend: Blend, emission: Any) -> Choice:
        blend.check()
        names = [emission] * len(blend.strategies) if isinstance(emission, str) else emission
        if len(names) != len(blend.strategies):
            raise ValueError(
                f"emission has {len(names)} names, for {len(blend.strategies)} strategies."
            )
        trials = list(map(self._best, blend.strategies, names))
        return self._finish(
            trials, self._weights(trials) if blend.weights is None else blend.weights
        )

    def _finish(self, trials: list[Trial], weights: Any) -> Choice:
        """Make the planes that have any weight ready to grow, and calibrate their sum."""
        kept = np.flatnonzero(weights)
        trials, weights = [trials[k] for k in kept], np.array(weights, float)[kept]
        # Rounded, so that the weights as they are shown give the same model again.
        weights = np.array([float(f"{weight / weights[0]:.3g}") for weight in weights])
        n_jobs = self.n_jobs if len(trials) == 1 else 1
        growers = tuple(
            in_threads([partial(t.rehearsal.grower, n_jobs) for t in trials], self.n_jobs)
        )
        if len(self.training.samples) == 1 or (len(growers) == 1 and growers[0].is_calibrated):
            return Choice(growers, tuple(weights.tolist()))
        scores, labels = self._evidence(trials)
        size_effect = float(weights @ [trial.size_effect for trial in trials])
        temperature = self._temperature(np.tensordot(weights, scores, 1), labels)
        return Choice(growers, tuple(weights.tolist()), temperature, size_effect)

    def _temperature(self, scores: np.ndarray, labels: np.ndarray) -> float:
        if self.has_evidence:
            sharpening = float(np.interp(self.training.typical_size, *_SHARPENING))
            return sharpening * calibration.fit_temperature(scores, labels)
        is_plain = self.training.survey.has_plain_ground
        wanted = _BLIND_SPREAD_ON_PLAIN_GROUND if is_plain else _BLIND_SPREAD
        return calibration.spread(scores) / wanted


def _by_importance(trials: list[Trial], weights: np.ndarray) -> tuple[list[Trial], np.ndarray]:
    """Put first the plane that parses best show: one that finds the figure, or has the most say."""

    def importance(k: int) -> tuple[bool, float]:
        say = weights[k] * trials[k].scores.std(1).mean() if weights[k] and len(trials) > 1 else 0
        return trials[k].candidate.strategy.finds_figures, say

    order = sorted(range(len(trials)), key=importance, reverse=True)
    return [trials[k] for k in order], weights[order]
