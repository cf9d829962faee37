"""Large images are summed band by band, to the same counts in less memory."""

import tracemalloc

import numpy as np

from sksrt.emissions.categorical import Categorical


def test_large_images_are_counted_without_a_row_for_every_pixel():
    images = np.random.default_rng(0).integers(16, size=(2, 500, 512, 16)) * 1.0
    grid = np.append(np.arange(0, 500, 30), 500), np.array([0, 100, 512])
    tracemalloc.start()
    counts = Categorical.of_symbols(np.arange(16), 16).cell_statistics(images, grid)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * images.nbytes
    for row, (top, bottom) in enumerate(zip(grid[0], grid[0][1:], strict=False)):
        expected = np.bincount(images[1, top:bottom, 100:, 3].astype(int).ravel())
        np.testing.assert_array_equal(counts[1, row, 1, 48:64], expected)
