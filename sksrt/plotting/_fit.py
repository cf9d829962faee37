"""What an estimator's grammars have learned, and how EM got there."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..grammar import Grammar
from ._canvas import axes_or_new, show_image, tiled, write


def _by_class(estimator: Any, single: str, several: str) -> dict[Any, Any]:
    """Return a fitted attribute by label; a density's is under None."""
    check_is_fitted(estimator)
    if not hasattr(estimator, "classes_"):
        return {None: getattr(estimator, single)}
    rows = zip(estimator.classes_, getattr(estimator, several), estimator.grammars_, strict=True)
    return {label: value for label, value, grammar in rows if grammar}


def _sharpened(grammar: Grammar) -> Grammar:
    """Favour each state's likeliest rules, since typical parses say more than fair samples."""
    parents, rules = grammar.structure.rule_parents, grammar.rules.ravel()
    sharper = np.maximum(rules**4, 1e-20 * rules)
    gain = np.bincount(parents, rules) / np.maximum(np.bincount(parents, sharper), 1e-300)
    return replace(grammar, rules=(sharper * gain[parents]).reshape(grammar.rules.shape))


class GrammarDisplay:
    """What each class's grammar has learned: the mean images of typical parses.

    Parameters
    ----------
    images : ndarray of shape (n_grammars, n_samples, height, width, channels)
        The pictures, one row a grammar.
    labels : list, optional
        The label of each row.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, images: np.ndarray, labels: list[Any] | None = None) -> None:
        self.images, self.labels = images, labels

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, n_samples: int = 12, random_state: Any = 0, ax: Any = None
    ) -> "GrammarDisplay":
        """Draw typical parses from each grammar, and show the pixels that they expect.

        Parameters
        ----------
        estimator : SRTClassifier or SRTDensity
            A fitted estimator.
        n_samples : int, default=12
            The number of pictures for each grammar.
        random_state : int or numpy.random.Generator, default=0
            The seed.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        GrammarDisplay
        """
        grammars, rng = (
            _by_class(estimator, "grammar_", "grammars_"),
            np.random.default_rng(random_state),
        )
        intake = next(iter(grammars.values())).intake
        shape = intake.shape if intake else estimator.image_shape_[:2]
        typical = map(_sharpened, grammars.values())
        images = np.array([grammar.sample(shape, n_samples, rng, mean=True) for grammar in typical])
        images = images.reshape(len(grammars), n_samples, *shape, -1)
        return cls(images, None if None in grammars else list(grammars)).plot(ax)

    def plot(self, ax: Any = None) -> "GrammarDisplay":
        """Draw the pictures.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        self
        """
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        height, gap = self.images.shape[2], math.ceil(max(self.images.shape[2:4]) / 30)
        show_image(self.ax_, tiled(self.images, gap))
        for row, label in enumerate(self.labels or ()):
            write(self.ax_, -gap, row * (height + gap) + height / 2, label, ha="right", va="center")
        return self


class TerminalDisplay:
    """The patches that a classifier's learned terminals respond to.

    Parameters
    ----------
    patches : ndarray of shape (n_patches, height, width, channels)
        The patches.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, patches: np.ndarray) -> None:
        self.patches = patches

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> "TerminalDisplay":
        """Draw the dictionaries of the first plane that has any.

        Parameters
        ----------
        estimator : SRTClassifier
            A fitted classifier with "learned", "reflectance" or "surface" terminals.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        TerminalDisplay
        """
        grammar = next(iter(_by_class(estimator, "grammar_", "grammars_").values()))
        for plane in grammar.planes:
            if len(patches := plane.alphabet.patches()):
                return cls(patches).plot(ax)
        raise ValueError(f"The terminals, {estimator.emission_!r}, have no learned patches.")

    def plot(self, ax: Any = None) -> "TerminalDisplay":
        """Draw the patches, each in its own contrast.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        self
        """
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        peaks = np.abs(self.patches).max((1, 2, 3), keepdims=True)
        patches = self.patches / np.where(peaks, peaks, 1)
        n_columns = math.gcd(len(patches), 16)
        show_image(self.ax_, tiled(patches.reshape(-1, n_columns, *patches.shape[1:]), gap=1))
        return self


class EMCurveDisplay:
    """EM's objective after each step, with one line a class.

    Parameters
    ----------
    lower_bounds : dict
        The objective's values by label, or under None for a density.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        The curves.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, lower_bounds: dict[Any, np.ndarray]) -> None:
        self.lower_bounds = lower_bounds

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> "EMCurveDisplay":
        """Draw a fitted estimator's ``lower_bounds_``.

        Parameters
        ----------
        estimator : SRTClassifier or SRTDensity
            A fitted estimator.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        EMCurveDisplay
        """
        return cls(_by_class(estimator, "lower_bounds_", "lower_bounds_")).plot(ax)

    def plot(self, ax: Any = None) -> "EMCurveDisplay":
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes_or_new(ax)
        self.figure_, self.lines_ = ax.figure, []
        for label, bounds in self.lower_bounds.items():
            self.lines_ += ax.plot(np.arange(1, len(bounds) + 1), bounds, marker=".")
            if label is not None and len(bounds):
                colour = self.lines_[-1].get_color()
                write(ax, len(bounds), bounds[-1], f"  {label}", color=colour, va="center")
        ax.set(xlabel="EM step", ylabel="objective (nats an image)")
        ax.locator_params("x", integer=True)
        return self
