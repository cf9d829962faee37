"""The figures on a page: each word is parted where its pieces fit the classes best.

This is the center recursion in one dimension. A piece between two cuts is scored once, and every
way of parting the word that uses it shares that score.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from .._state import saved_as
from .page import Word, ground_of, words_of

_WIDEST, _SHORTEST, _TALLEST = 1.3, 0.5, 2.0  # of a piece: the first in the widest training figure
_LEAST_FIT = 0.12  # below this, ink is better left unread
_PIECE_COST = 0.05
_CANVAS = 1.5  # the side of the square that a piece is put on, in figure heights
_PIECES_AT_ONCE = 512
_ENOUGH_HEIGHT = 32  # pixels


@saved_as("Figures")
@dataclass(frozen=True, eq=False)
class Figures:
    """The figures that :meth:`sksrt.SRTClassifier.locate` found, in reading order.

    Attributes
    ----------
    boxes : ndarray of shape (n_figures, 4)
        Top, left, bottom and right. A figure's ink is ``image[top:bottom, left:right]``.
    labels : ndarray of shape (n_figures,)
        The class of each.
    scores : ndarray of shape (n_figures,)
        The probability of that class.
    lines : ndarray of shape (n_figures,)
        The line that each is on, counted from 0 at the top.
    """

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.boxes)


class Verdicts(NamedTuple):
    """For each piece, the likeliest class, its probability, and how well the piece fits any class.

    A fit is about 1 for a figure like the training ones, and 0 for one like none.
    """

    codes: np.ndarray
    probabilities: np.ndarray
    fits: np.ndarray


class _Piece(NamedTuple):
    word: int
    first_cut: int
    last_cut: int
    box: tuple[int, int, int, int]  # of its ink, on the page
    mass: float  # its ink, in that of a stroke as long as a figure is high
    offsets: np.ndarray


def locate_figures(
    page: np.ndarray, band: np.ndarray, widest: float, judge: Callable[[np.ndarray], Verdicts]
) -> Figures:
    """Find figures that are at most ``widest`` times as wide as high. Labels are class codes."""
    ground = ground_of(page)
    words = list(words_of(np.nan_to_num(page - ground).astype(np.float32), band))
    pieces = [piece for k, word in enumerate(words) for piece in _pieces(k, word, widest)]
    if not pieces:
        return Figures(np.empty((0, 4), int), np.empty(0, int), np.empty(0), np.empty(0, int))
    tone = np.median(ground[::16, ::16], (0, 1))
    batches = (pieces[k : k + _PIECES_AT_ONCE] for k in range(0, len(pieces), _PIECES_AT_ONCE))
    found = [judge(_on_canvases(batch, words[0].height) + tone) for batch in batches]
    verdicts = Verdicts(*map(np.concatenate, zip(*found, strict=True)))
    by_word = groupby(range(len(pieces)), lambda k: pieces[k].word)
    chosen = np.array(
        [k for _, own in by_word for k in _best_parting(list(own), pieces, verdicts)], int
    )
    boxes = np.array([pieces[k].box for k in chosen], int).reshape(-1, 4)
    lines = _lines_of(boxes)
    order = np.lexsort((boxes[:, 1], lines))
    return Figures(
        boxes[order],
        verdicts.codes[chosen[order]],
        verdicts.probabilities[chosen[order]],
        lines[order],
    )


def _pieces(number: int, word: Word, widest: float) -> list[_Piece]:
    """Return every stretch between two cuts that has about a figure's size."""
    cuts, pieces = word.cuts(), []
    for first, begin in enumerate(cuts):
        for last in range(first + 1, len(cuts)):
            ink = word.ink[:, begin : cuts[last]]
            rows, columns = (np.flatnonzero(ink.any(axis)) for axis in (1, 0))
            if not len(rows):
                continue
            height, width = np.ptp(rows) + 1, np.ptp(columns) + 1
            if width > _WIDEST * widest * word.height:
                break
            if _SHORTEST * word.height <= max(height, width) and height <= _TALLEST * word.height:
                top, left = word.top + rows[0], word.left + begin + columns[0]
                shown = (
                    slice(max(rows[0] - 1, 0), rows[-1] + 2),
                    slice(begin + max(columns[0] - 1, 0), min(begin + columns[-1] + 2, cuts[last])),
                )
                box = top, left, top + height, left + width
                pieces.append(
                    _Piece(number, first, last, box, ink.sum() / word.height, word.offsets[shown])
                )
    return pieces


def _on_canvases(pieces: list[_Piece], height: float) -> np.ndarray:
    """Put each piece in the middle of an empty square, shrunk if it is large."""
    step = max(int(height // _ENOUGH_HEIGHT), 1)
    shown = [uniform_filter(piece.offsets, (step, step, 1))[::step, ::step] for piece in pieces]
    side = max(round(_CANVAS * height / step), max(max(own.shape[:2]) for own in shown) + 4)
    canvases = np.zeros((len(pieces), side, side, shown[0].shape[2]))
    for canvas, own in zip(canvases, shown, strict=True):
        top, left = (side - len(own)) // 2, (side - own.shape[1]) // 2
        canvas[top : top + len(own), left : left + own.shape[1]] = own
    return canvases


def _best_parting(candidates: list[int], pieces: list[_Piece], verdicts: Verdicts) -> list[int]:
    """Return the pieces, of which none overlap, that read the most of a word's ink well."""
    gains, last_piece = {0: 0.0}, dict[int, int | None]()
    ending_at = {
        end: list(own)
        for end, own in groupby(
            sorted(candidates, key=lambda k: pieces[k].last_cut), lambda k: pieces[k].last_cut
        )
    }
    for cut in range(1, max(ending_at) + 1):
        gains[cut], last_piece[cut] = gains[cut - 1], None
        for k in ending_at.get(cut, ()):
            gain = (
                gains[pieces[k].first_cut]
                + pieces[k].mass * (verdicts.fits[k] - _LEAST_FIT)
                - _PIECE_COST
            )
            if gain > gains[cut]:
                gains[cut], last_piece[cut] = gain, k
    chosen, cut = [], max(ending_at)
    while cut:
        if (last := last_piece[cut]) is not None:
            chosen.append(last)
        cut = cut - 1 if last is None else pieces[last].first_cut
    return chosen


def _lines_of(boxes: np.ndarray) -> np.ndarray:
    """Count lines from the top. From left to right, a box joins the line that ends beside it."""
    middles, heights = (boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 2] - boxes[:, 0]
    lines, ends = np.empty(len(boxes), int), list[float]()  # each line's height at its right end
    for k in np.argsort(boxes[:, 1], kind="stable"):
        distances = np.abs(np.array(ends) - middles[k])
        if distances.min(initial=np.inf) < 0.6 * heights[k]:
            lines[k] = distances.argmin()
            ends[lines[k]] = (ends[lines[k]] + middles[k]) / 2
        else:
            lines[k] = len(ends)
            ends.append(middles[k])
    levels = np.bincount(lines, middles) / np.bincount(lines)
    return np.argsort(np.argsort(levels))[lines]
