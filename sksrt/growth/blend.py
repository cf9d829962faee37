"""Several strategies, weighed in one grammar."""

from collections.abc import Sequence

import numpy as np

from .._state import saved_as
from ..emissions import Alphabet
from ..learning.training_set import TrainingSet
from .base import Size, Strategy
from .grower import Grower


@saved_as("Blend")
class Blend(Strategy):
    """Several strategies for a classifier, each with its own plane of terminals.

    A class's log likelihood is the weighted sum of its planes'. ``emission`` may then be a tuple,
    with one name for each strategy.

    Parameters
    ----------
    strategies : sequence of Strategy
        The planes' strategies.
    weights : sequence of float, optional
        A weight of 0 or more for each. Only their ratios matter. By default they are fitted to
        held-out images, and a plane that earns none is dropped.

    Examples
    --------
    >>> from sksrt import SRTClassifier
    >>> from sksrt.growth import Blend, Parts, Texture
    >>> both = Blend([Parts(), Texture()], weights=[1, 0.5])
    >>> classifier = SRTClassifier(init=both, emission=("learned", "surface"))
    """

    def __init__(
        self, strategies: Sequence[Strategy], weights: Sequence[float] | None = None
    ) -> None:
        self.strategies = strategies
        self.weights = weights

    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Refuse, since a weighted product of densities does not sum to 1."""
        raise ValueError("A Blend is no density, and cannot be within another. Pass one strategy.")

    def check(self) -> None:
        """Raise a ValueError if the parameters do not fit together."""
        strategies = self.strategies if isinstance(self.strategies, list | tuple) else [None]
        if not strategies or not all(isinstance(strategy, Strategy) for strategy in strategies):
            raise ValueError(f"strategies must be a list of strategies; got {self.strategies!r}.")
        weights = (
            np.ones(len(strategies)) if self.weights is None else np.asarray(self.weights, float)
        )
        if weights.shape != (len(strategies),) or not (
            0 < weights.max() < np.inf and weights.min() >= 0
        ):
            raise ValueError(
                f"weights must be {len(strategies)} numbers of 0 or more, and not all 0; "
                f"got {self.weights}."
            )

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is Blend
            and list(other.strategies) == list(self.strategies)
            and np.array_equal(np.array(other.weights, object), np.array(self.weights, object))
        )

    __hash__ = Strategy.__hash__
