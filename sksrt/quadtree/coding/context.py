"""What is known when a pixel is coded, as the inputs of the network that predicts it.

A wide regression, shared by the whole channel, first corrects the quadtrees' prediction. That gives
a *centre* and a *spread*, in which units the other inputs are measured.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._jit import kernel
from ..neighbors import OFFSETS, REACH
from ..sequential import Mixtures

BATCH = 64  # pixels between steps of learning
N_GUESSES = 4  # symbols that may simply repeat: left, above, after the same context, and wild
N_EARLIER = 2  # channels that are read
N_BLOCKS = 4  # on a pixel's path, from the top
_N_OWN, _N_NEAR = 24, 12
_WINDOW = sorted(((y, x) for y in range(-2, 3) for x in range(-2, 3)), key=lambda o: np.hypot(*o))
_N_WINDOW, _N_SQUARE = 21, 9
_TABLE_BITS, _N_HASHED, _MOST_HELD = 16, 6, 9
_GOLDEN_RATIO, _ZERO = np.uint64(0x9E3779B97F4A7C15), np.float32(0)
_FORGETTING, _RIDGE, _BATCHES_IN_A_SOLVE = 0.998, 20.0, 16
# Where each group of inputs starts in a pixel's row.
_ERRORS, _VALUES, _LOCATIONS, _SCALES, _SUMMARY, _REPEATS, _OF_EARLIER = 0, 12, 24, 28, 32, 40, 48
_N_OF_EARLIER = 8

# These kernels allocate nothing, and counting references to their many arrays would be slow.
_pixel_kernel = kernel(_nrt=False, fastmath={"contract", "reassoc", "arcp", "nsz"})


class Context(NamedTuple):
    """The planes and the regression of one channel. Planes are flat, with a margin all round."""

    width: int
    values: np.ndarray  # of this channel, then of earlier ones; NaN where there is none
    errors: np.ndarray  # values less centres, likewise
    symbols: np.ndarray
    own: np.ndarray  # the offsets of the earlier neighbours, nearest first
    window: np.ndarray  # and of all neighbours
    column_errors: np.ndarray  # a running mean of their sizes, down each column
    followers: np.ndarray  # by a hash of the neighbours: the last symbol, and how often it held
    last_wild: np.ndarray
    gram: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def start(cls, height: int, width: int, earlier: "Context | None") -> "Context":
        """Prepare for a channel, given the context in which the one before it ended."""
        line = width + 2 * REACH
        size = (height + 2 * REACH) * line
        n_planes = 1 if earlier is None else min(len(earlier.values), N_EARLIER) + 1
        values, errors = (np.zeros((n_planes, size), np.float32) for _ in range(2))
        values[0] = np.nan
        if earlier is not None:
            values[1:], errors[1:] = earlier.values[:N_EARLIER], earlier.errors[:N_EARLIER]
        n_terms = _N_OWN + 1 + (n_planes - 1) * _N_WINDOW
        return cls(
            width,
            values,
            errors,
            np.zeros(size, np.int32),
            np.array(OFFSETS[:_N_OWN]) @ [line, 1],
            np.array(_WINDOW[:_N_WINDOW]) @ [line, 1],
            np.zeros(line, np.float32),
            np.zeros((2**_TABLE_BITS, 2), np.int32),
            np.full(1, -1),
            np.zeros((n_terms + 1, n_terms + 1)),
            np.zeros(n_terms, np.float32),
        )

    @property
    def n_inputs(self) -> int:
        """The length of a pixel's row of inputs."""
        return _OF_EARLIER + _N_OF_EARLIER * (len(self.values) - 1)


class Batch(NamedTuple):
    """Some consecutive pixels, as the network and the regression take them."""

    inputs: np.ndarray
    terms: np.ndarray  # of the regression, then its target, in spreads
    centres: np.ndarray
    spreads: np.ndarray
    guesses: np.ndarray
    symbols: np.ndarray

    @classmethod
    def empty(cls, context: Context) -> "Batch":
        """Make room for a batch."""
        inputs, terms = (
            np.zeros((BATCH, n), np.float32) for n in (context.n_inputs, len(context.gram))
        )
        guesses, symbols = np.zeros((BATCH, N_GUESSES), np.int64), np.zeros(BATCH, np.int64)
        return cls(inputs, terms, np.zeros(BATCH), np.ones(BATCH), guesses, symbols)


@_pixel_kernel
def describe(
    context: Context,
    batch: Batch,
    tame_values: np.ndarray,
    mixtures: Mixtures,
    symbols: np.ndarray,
    span: tuple[int, int, int],
) -> None:
    """Fill the batch's rows for the pixels from one position to another, and note their symbols.

    ``span`` ends with the position at which ``mixtures`` and ``symbols`` start. Values are in
    steps between levels. If ``symbols`` is empty, nothing is noted.
    """
    first, stop, origin = span
    weights, locations, scales, _ = mixtures
    errors, own, column_errors = context.errors[0], context.own, context.column_errors
    for position in range(first, stop):
        row, index = position % BATCH, position - origin
        inputs, terms = batch.inputs[row], batch.terms[row]
        y, x = divmod(position, context.width)
        at = (y + REACH) * (context.width + 2 * REACH) + x + REACH
        mean = scale = 0.0
        for level in range(weights.shape[1]):
            mean += weights[index, level] * locations[index, level]
            scale += weights[index, level] * scales[index, level]
        terms[_N_OWN] = locations[index, -1] - mean
        shift = _regress(context, at, np.float32(mean), terms)

        near = middling = far = np.float32(0)
        for tap in range(4):
            near += abs(errors[np.uint64(at + own[tap])]) / 4
        for tap in range(4, _N_NEAR):
            middling += abs(errors[np.uint64(at + own[tap])]) / (_N_NEAR - 4)
        for across in range(2 * REACH + 1):
            far += column_errors[x + across] / (2 * REACH + 1)
        spread = np.float32(0.15 + 0.3 * (scale + near + middling) + 0.1 * far)
        centre, per_spread = np.float32(mean) + shift, np.float32(1) / spread
        batch.centres[row], batch.spreads[row] = centre, spread

        # Factors and offsets bring each input to about 0 ± 1.
        for tap in range(_N_NEAR):
            inputs[_ERRORS + tap] = errors[np.uint64(at + own[tap])] * per_spread
            inputs[_VALUES + tap] = (terms[tap] - shift) * per_spread / 2
        for block in range(N_BLOCKS):
            inputs[_LOCATIONS + block] = 2 * (locations[index, -1 - block] - centre) * per_spread
            inputs[_SCALES + block] = 3 * scales[index, -1 - block] * per_spread - 3
        inputs[_SUMMARY] = -3 * shift * per_spread
        inputs[_SUMMARY + 1] = math.log(spread) - 1
        inputs[_SUMMARY + 2] = 4 * scale * per_spread - 4
        inputs[_SUMMARY + 3] = 4 * near * per_spread - 3
        inputs[_SUMMARY + 4] = 4 * middling * per_spread - 3
        inputs[_SUMMARY + 5] = 4 * far * per_spread - 3
        inputs[_SUMMARY + 6] = 4 * centre / len(tame_values) - 2
        inputs[_SUMMARY + 7] = 1
        key = _guess(context, at, batch.guesses[row], inputs[_REPEATS:])
        follower, n_held = context.followers[key, 0], context.followers[key, 1]
        inputs[_REPEATS + 7] = (
            _known(tame_values[follower] - centre) * per_spread * (n_held > 1) / 2
        )
        for other in range(1, len(context.values)):
            start = _OF_EARLIER + _N_OF_EARLIER * (other - 1)
            _describe_earlier(context, other, at, spread, len(tame_values), inputs[start:])
        for each in range(len(inputs)):
            inputs[each] /= np.float32(1) + np.float32(0.25) * abs(inputs[each])
        if len(symbols) == 0:
            return

        symbol = batch.symbols[row] = context.symbols[at] = symbols[index]
        value = context.values[0, at] = tame_values[symbol]
        errors[at], terms[-1] = _known(value - centre), _known(value - np.float32(mean))
        column_errors[x + REACH] += np.float32(0.2) * (abs(errors[at]) - column_errors[x + REACH])
        context.followers[key, 0] = symbol
        context.followers[key, 1] = min(n_held + 1, _MOST_HELD) if symbol == follower else 1
        if value != value:
            context.last_wild[0] = symbol
        # A surprise counts for less in the regression, and a missing value for nothing.
        weight = np.float32((value == value) / math.sqrt(spread**2 + 0.2 * errors[at] ** 2))
        for term in range(len(terms)):
            terms[term] *= weight


@_pixel_kernel
def _known(difference: Any) -> np.float32:
    return difference if difference == difference else _ZERO


@_pixel_kernel
def _regress(context: Context, at: int, base: np.float32, terms: np.ndarray) -> np.float32:
    """Fill in a pixel's neighbours among its terms, and return the correction to ``base``."""
    values = context.values
    for tap in range(_N_OWN):
        terms[tap] = _known(values[0, np.uint64(at + context.own[tap])] - base)
    for other in range(1, len(values)):
        first = _N_OWN + 1 + (other - 1) * _N_WINDOW
        terms[first] = context.errors[other, at]
        for tap in range(1, _N_WINDOW):
            neighbor = values[other, np.uint64(at + context.window[tap])]
            terms[first + tap] = _known(neighbor - values[other, at])
    shift = _ZERO
    for term in range(len(context.coefficients)):
        shift += context.coefficients[term] * terms[term]
    return shift


@_pixel_kernel
def _guess(context: Context, at: int, guesses: np.ndarray, inputs: np.ndarray) -> np.uint64:
    """Fill in the symbols that may repeat and the signs that they will. Return the hash."""
    symbols, own, wild, key = context.symbols, context.own, context.last_wild[0], np.uint64(0)
    for tap in range(_N_HASHED):
        key = (key + np.uint64(symbols[at + own[tap]] + 1)) * _GOLDEN_RATIO
    key >>= np.uint64(64 - _TABLE_BITS)
    left, above = symbols[at + own[0]], symbols[at + own[1]]
    above_left, above_right = symbols[at + own[2]], symbols[at + own[3]]
    follower, n_held = context.followers[key, 0], context.followers[key, 1]
    guesses[0], guesses[1], guesses[2], guesses[3] = left, above, follower if n_held else -1, wild
    inputs[0], inputs[1] = left == above, left == above_left
    inputs[2], inputs[3] = above == above_left, above == above_right
    inputs[4], inputs[5], inputs[6] = left == wild, above == wild, max(n_held - 1, 0) / 2
    return key


@_pixel_kernel
def _describe_earlier(
    context: Context, other: int, at: int, spread: float, n_symbols: int, inputs: np.ndarray
) -> None:
    """Tell how an earlier channel was mispredicted at a pixel and on every side of it."""
    errors, size = context.errors[other], np.float32(0.2)
    for tap in range(_N_SQUARE):
        size += abs(errors[np.uint64(at + context.window[tap])]) / _N_SQUARE
    for tap in range(5):
        inputs[tap] = errors[np.uint64(at + context.window[tap])] / size
    inputs[5], inputs[6] = abs(inputs[0]), math.log(spread / size)
    inputs[7] = _known(4 * context.values[other, at] / n_symbols - 2)


@kernel(fastmath={"contract", "reassoc"})
def refit(context: Context, batch: Batch, n_batches: int) -> None:
    """Add a full batch to the regression's sums, and now and then solve it."""
    gram, slopes, size = context.gram, context.coefficients, len(context.coefficients)
    sums = np.dot(batch.terms.T, batch.terms)
    for i in range(size + 1):
        for j in range(i + 1):
            gram[i, j] = _FORGETTING * gram[i, j] + sums[i, j]
    if n_batches % _BATCHES_IN_A_SOLVE:
        return
    root = np.zeros(gram.shape)  # Cholesky's factor, whose last row is then half solved
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            rest = gram[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            ridge = _RIDGE + 1e-5 * gram[j, j]
            root[i, j] = math.sqrt(max(rest, 0.0) + ridge) if i == j else rest / root[j, j]
    for i in range(size - 1, -1, -1):
        slopes[i] = root[size, i] / root[i, i]
        for k in range(i):
            root[size, k] -= slopes[i] * root[i, k]
