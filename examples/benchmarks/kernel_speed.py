"""The dense grammar's kernels on one core, beside PyTorch and torch-struct."""

import warnings

import numpy as np
import torch
import torch_struct
from common import timed
from threadpoolctl import threadpool_limits
from torch_peers import random_probabilities, torch_center

from sksrt import Grammar


def matrix_product_rate():
    square = np.ones((1024, 1024))
    return 2 * 1024**3 / timed(np.matmul, square, square, repeats=5)[1]


def operations(n_images, height, width, n_states):
    """Count the center pass's multiplications and additions."""
    h, w = np.mgrid[1 : height + 1, 1 : width + 1]
    each = (h + w - 2) * n_states**2 + ((h > 1) * 1 + (w > 1)) * n_states**3
    return 2 * n_images * np.sum((height - h + 1) * (width - w + 1) * each)


def peer(images, probabilities, dtype, counts):
    tensors = [torch.tensor(array, dtype=dtype, requires_grad=counts) for array in probabilities]
    # In halves, since the gradient's tape for 32 states takes more than 10 GB.
    scores = []
    for part in torch.tensor(images).chunk(2 if counts and len(tensors[0]) > 16 else 1):
        scores.append(torch_center(part, *tensors))
        if counts:
            scores[-1].sum().backward()
    return torch.cat(scores).detach().numpy()


def images_race():
    images, rate = np.random.default_rng(0).integers(2, size=(64, 14, 11)), matrix_product_rate()
    print(f"64 images of 14×11. numpy's matrix product: {rate / 1e9:.0f} GFLOP/s")
    for n_states in 8, 16, 32:
        probabilities = random_probabilities(n_states, 2)
        grammar = Grammar.from_probabilities(*probabilities)
        ours = grammar.log_likelihood(images, normalize=False)
        for method, passes in (grammar.log_likelihood, 1), (grammar.expected_counts, 3):
            seconds = timed(method, images, repeats=3)[1]
            share = passes * operations(*images.shape, n_states) / seconds / rate
            print(f"{n_states:2} states {method.__name__:16} {seconds * 1e3:6.0f} ms", end="")
            print(f"  {share:4.0%} of the rate", end="")
            for dtype in torch.float64, torch.float32:
                repeats = 2 if passes == 1 else 1
                theirs, time = timed(
                    peer, images, probabilities, dtype, passes > 1, repeats=repeats
                )
                error = np.abs(theirs / ours - 1).max()
                print(f"  {time / seconds:4.1f}× {dtype} (differs {error:.0e})", end="")
            print(flush=True)


def strings_race():
    rows = np.random.default_rng(0).integers(10, size=(64, 1, 32))
    for n_states in 8, 16:  # with 32, SentCFG needs more than 24 GB
        probabilities = random_probabilities(n_states, 10)
        ours, seconds = timed(
            Grammar.from_probabilities(*probabilities).log_likelihood, rows, False, repeats=5
        )
        root, rules, terminals = (torch.tensor(array).log() for array in probabilities)
        # SentCFG keeps the states that split apart from the states that emit.
        potentials = (
            terminals.T[rows[:, 0]],
            rules[:, 1].tile(1, 2, 2).expand(64, -1, -1, -1),
            root.expand(64, -1),
        )
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            theirs, time = timed(lambda p: torch_struct.SentCFG(p).partition, potentials, repeats=2)
        error = np.abs(theirs.detach().numpy() / ours - 1).max()
        print(
            f"{n_states:2} states, 64 strings of 32: {seconds * 1e3:.1f} ms, "
            f"{time / seconds:.0f}× SentCFG (differs {error:.0e})"
        )


def main():
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        images_race()
        strings_race()
    torch.set_num_threads(n_threads)
