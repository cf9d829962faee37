"""A small network that learns as the image is coded, so that a decoder can learn it too.

It starts from fixed weights whose output is zero, and takes one step of Adam after each batch.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._jit import kernel
from .context import BATCH

N_OUTPUTS = 16
_WIDTHS = 32, 32
_RATE, _RATE_HALVES_AFTER = 0.008, 800  # in batches


class Network(NamedTuple):
    """Three layers of weights in one array, and room for their work on a batch."""

    weights: np.ndarray
    slopes: np.ndarray
    momenta: np.ndarray
    energies: np.ndarray
    first: np.ndarray
    second: np.ndarray
    outputs: np.ndarray
    output_slopes: np.ndarray

    @classmethod
    def start(cls, n_inputs: int) -> "Network":
        """Return the network that every code starts from."""
        shapes = zip((n_inputs, *_WIDTHS), (*_WIDTHS, N_OUTPUTS), strict=True)
        # The raw bits of this generator, unlike its distributions, are the same in every release.
        bits = np.random.PCG64(0).random_raw
        layers = [(bits(n * m) / 2.0**63 - 1) * np.sqrt(3 / n) for n, m in shapes]
        weights = np.concatenate([*layers[:2], 0 * layers[2]]).astype(np.float32)
        rooms = (np.zeros((BATCH, n), np.float32) for n in (*_WIDTHS, N_OUTPUTS, N_OUTPUTS))
        return cls(weights, *np.zeros((3, len(weights)), np.float32), *rooms)


@kernel(inline="always")
def _layers(flat: np.ndarray, network: Network) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_first, n_second = network.first.shape[1], network.second.shape[1]
    third = len(flat) - n_second * N_OUTPUTS
    second = third - n_first * n_second
    return (
        flat[:second].reshape(-1, n_first),
        flat[second:third].reshape(n_first, n_second),
        flat[third:].reshape(n_second, N_OUTPUTS),
    )


@kernel(fastmath=True)
def _rectify(units: np.ndarray) -> None:
    """Apply the activation. The last unit is the next layer's constant."""
    flat = units.reshape(-1)
    for index in range(len(flat)):
        flat[index] = max(flat[index], np.float32(0))
    for row in range(len(units)):
        units[row, -1] = 1


@kernel(fastmath=True)
def _through_rectifier(slopes: np.ndarray, units: np.ndarray) -> None:
    flat, is_on = slopes.reshape(-1), units.reshape(-1)
    for index in range(len(flat)):
        flat[index] = flat[index] if is_on[index] > 0 else np.float32(0)


@kernel()
def forward(network: Network, inputs: np.ndarray) -> None:
    """Fill ``network.outputs``. Each row depends only on its own row of inputs."""
    into_first, into_second, into_outputs = _layers(network.weights, network)
    _rectify(np.dot(inputs, into_first, network.first))
    _rectify(np.dot(network.first, into_second, network.second))
    np.dot(network.second, into_outputs, network.outputs)


@kernel(fastmath=True)
def learn(network: Network, inputs: np.ndarray, n_batches: int) -> None:
    """Take a step up ``network.output_slopes``."""
    _, into_second, into_outputs = _layers(network.weights, network)
    of_first, of_second, of_outputs = _layers(network.slopes, network)
    np.dot(network.second.T, network.output_slopes, of_outputs)
    back = np.dot(network.output_slopes, into_outputs.T)
    _through_rectifier(back, network.second)
    np.dot(network.first.T, back, of_second)
    back = np.dot(back, into_second.T)
    _through_rectifier(back, network.first)
    np.dot(inputs.T, back, of_first)

    weights, slopes, momenta, energies = (
        network.weights,
        network.slopes,
        network.momenta,
        network.energies,
    )
    rate = _RATE / math.sqrt(1 + 3 * n_batches / _RATE_HALVES_AFTER)
    step = np.float32(rate * math.sqrt(1 - 0.995**n_batches))
    for index in range(len(weights)):
        slope = slopes[index] + np.float32(1e-12)  # an idle unit's sums would turn subnormal
        momenta[index] += np.float32(0.2) * (slope - momenta[index])
        energies[index] += np.float32(0.005) * (slope * slope - energies[index])
        weights[index] += step * momenta[index] / (np.sqrt(energies[index]) + np.float32(1e-3))
