"""The probability of each symbol: the quadtrees' prediction, refined by what the image has shown.

The network gives a mixture of logistic distributions and of guesses at the very symbol. A symbol's
probability is its share of the axis, and the edges between shares are learned too, so that a rare
level takes little from its common neighbours.
"""

import math

import numpy as np

from ..._jit import kernel
from ..sequential import Mixtures
from .context import BATCH, N_GUESSES, Batch, Context, describe, refit
from .levels import Levels
from .network import Network, forward, learn

# The chance of a symbol drawn evenly instead, as a range coder's finite precision requires. It
# bounds what a surprise can cost.
ESCAPE = 2.0**-16
_N_CURVES = 3
_N_PARTS = _N_CURVES + N_GUESSES
# The outputs are every part's log weight, then the curves' shifts, then their log widths.
_SHIFTS, _WIDTHS = _N_PARTS, _N_PARTS + _N_CURVES
_FIRST_LOG_WEIGHTS = np.array([0.0, 0.0, -2.0, -4.0, -4.0, -4.0, -2.0])
_FIRST_LOG_WIDTHS = np.array([-0.9, -0.5, 0.2])
_EDGE_RATE, _LEAST_SHARE = 0.03, 1e-3


class Refiner:
    """Codes one channel in raster order.

    Parameters
    ----------
    levels : Levels
        The channel's symbols.
    shape : tuple of int
        The image's (height, width).
    earlier : Refiner or None
        The one that has coded the channel before.
    """

    def __init__(self, levels: Levels, shape: tuple[int, ...], earlier: "Refiner | None") -> None:
        known = levels.tame_values[~np.isnan(levels.tame_values)]
        self._origin, self._unit = known[0] if len(known) else 0.0, levels.unit
        self._values = self._in_steps(levels.tame_values).astype(np.float32)
        self._edges = self._in_steps(levels.edges())
        self._edge_energies = np.full(len(self._edges), 10.0)
        self._context: Context = Context.start(
            shape[0], shape[1], earlier._context if earlier else None
        )
        self._batch, self._position = Batch.empty(self._context), 0
        self._network = Network.start(self._context.n_inputs)

    def predict(self, mixtures: Mixtures) -> np.ndarray:
        """Return the probability of every symbol at the next pixel."""
        span = self._position, self._position + 1, self._position
        describe(
            self._context,
            self._batch,
            self._values,
            self._scaled(mixtures),
            np.empty(0, np.int64),
            span,
        )
        forward(self._network, self._batch.inputs)
        row, place = self._position % BATCH, (self._batch, self._network, self._edges)
        symbols = np.arange(len(self._values))
        chances = np.empty(len(symbols))
        _weigh(*place, np.full(len(symbols), row), symbols, chances, np.empty((len(symbols), 2)))
        return chances

    def observe(self, symbols: np.ndarray, mixtures: Mixtures) -> float:
        """Read the next symbols, and return their log probability."""
        state = self._context, self._batch, self._network, self._edges, self._edge_energies
        total = _observe(*state, self._values, self._scaled(mixtures), symbols, self._position)
        self._position += len(symbols)
        return total

    def _in_steps(self, values: np.ndarray) -> np.ndarray:
        return (values - self._origin) / self._unit

    def _scaled(self, mixtures: Mixtures) -> Mixtures:
        locations = self._in_steps(mixtures.locations).clip(-1e9, 1e9)
        return mixtures._replace(
            locations=locations, scales=np.minimum(mixtures.scales / self._unit, 1e9)
        )


@kernel()
def _observe(
    context: Context,
    batch: Batch,
    network: Network,
    edges: np.ndarray,
    edge_energies: np.ndarray,
    values: np.ndarray,
    mixtures: Mixtures,
    symbols: np.ndarray,
    start: int,
) -> float:
    total, position, end = 0.0, start, start + len(symbols)
    rows, chances, edge_slopes = np.arange(BATCH), np.empty(BATCH), np.empty((BATCH, 2))
    while position < end:
        first, stop = position % BATCH, min(position - position % BATCH + BATCH, end)
        describe(context, batch, values, mixtures, symbols, (position, stop, start))
        forward(network, batch.inputs)
        _weigh(batch, network, edges, rows, batch.symbols, chances, edge_slopes)
        for row in range(first, first + stop - position):
            total += math.log(chances[row])
        position = stop
        if position % BATCH == 0:
            learn(network, batch.inputs, position // BATCH)
            refit(context, batch, position // BATCH)
            _move_edges(edges, edge_energies, batch.symbols, edge_slopes)
    return total


@kernel(inline="always")
def _logistic(t: float) -> float:
    return 1 / (1 + math.exp(-min(max(t, -30.0), 30.0)))


@kernel(fastmath={"contract", "arcp"})
def _weigh(
    batch: Batch,
    network: Network,
    edges: np.ndarray,
    rows: np.ndarray,
    symbols: np.ndarray,
    chances: np.ndarray,
    edge_slopes: np.ndarray,
) -> None:
    """Find the chances of some symbols in some rows, and the slopes of their logarithms."""
    outputs, slopes, guesses = network.outputs, network.output_slopes, batch.guesses
    centres, spreads, n_symbols = batch.centres, batch.spreads, len(edges) - 1
    weights, parts = np.empty(_N_PARTS), np.empty(_N_PARTS)
    pulls, stretches = np.empty(_N_CURVES), np.empty(_N_CURVES)
    for index in range(len(rows)):
        row, symbol, total = rows[index], symbols[index], 0.0
        for part in range(_N_PARTS):
            weights[part] = 0.0
            if part < _N_CURVES or guesses[row, part - _N_CURVES] >= 0:
                log_weight = min(max(outputs[row, part], -20.0), 20.0) + _FIRST_LOG_WEIGHTS[part]
                weights[part] = np.exp(np.float32(log_weight))
            total += weights[part]
        at_low = at_high = 0.0
        for curve in range(_N_CURVES):
            log_width = (
                min(max(outputs[row, _WIDTHS + curve], -6.0), 6.0) + _FIRST_LOG_WIDTHS[curve]
            )
            sharpness = np.exp(np.float32(-log_width)) / spreads[row]
            middle = centres[row] + spreads[row] * outputs[row, _SHIFTS + curve]
            low = min(max((edges[symbol] - middle) * sharpness, -30.0), 30.0)
            high = min(max((edges[symbol + 1] - middle) * sharpness, -30.0), 30.0)
            below, up_to = _logistic(low), _logistic(high)
            parts[curve] = up_to - below
            from_low, from_high = (
                weights[curve] * below * (1 - below),
                weights[curve] * up_to * (1 - up_to),
            )
            pulls[curve] = (from_low - from_high) * sharpness * spreads[row]
            stretches[curve] = from_low * low - from_high * high
            at_low, at_high = at_low + from_low * sharpness, at_high + from_high * sharpness
        mixed = 0.0
        for part in range(_N_PARTS):
            if part >= _N_CURVES:
                parts[part] = guesses[row, part - _N_CURVES] == symbol
            mixed += weights[part] * parts[part] / total
        chances[index] = (1 - ESCAPE) * mixed + ESCAPE / n_symbols
        scale = 1 / (total * (mixed + 1e-12))
        for part in range(_N_PARTS):
            slopes[row, part] = weights[part] * (parts[part] - mixed) * scale + 1e-12
        for curve in range(_N_CURVES):
            slopes[row, _SHIFTS + curve] = min(max(pulls[curve] * scale, -4.0), 4.0) + 1e-12
            slopes[row, _WIDTHS + curve] = min(max(stretches[curve] * scale, -4.0), 4.0) + 1e-12
        edge_slopes[index, 0], edge_slopes[index, 1] = -at_low * scale, at_high * scale


@kernel()
def _move_edges(
    edges: np.ndarray, energies: np.ndarray, symbols: np.ndarray, slopes: np.ndarray
) -> None:
    """Take a step of Adagrad for the two edges of each symbol. An edge pushes those in its way."""
    for row in range(len(symbols)):
        for side in range(2):
            edge, slope = symbols[row] + side, min(max(slopes[row, side], -10.0), 10.0)
            if not 0 < edge < len(edges) - 1:
                continue
            energies[edge] += slope * slope
            edges[edge] += _EDGE_RATE * slope / math.sqrt(energies[edge])
            way = 1 if slope > 0 else -1
            while way * (edges[edge + way] - edges[edge]) < _LEAST_SHARE / 2:
                edges[edge + way] = edges[edge] + way * _LEAST_SHARE
                edge += way
