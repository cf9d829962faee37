import numpy as np
import pytest
from scipy import ndimage

from sksrt.emissions.edges import Edges


def test_edge_counts_rebuild_the_sobel_gradient():
    images = np.random.default_rng(0).random((11, 7, 9))
    counts = Edges(0, 1, 0, 10, 1, 1).statistics(images[..., None])
    down, right = (
        np.array([ndimage.sobel(image, axis, mode="nearest") for image in images]) / 4
        for axis in (0, 1)
    )
    np.testing.assert_allclose(counts[..., 8], 1 - np.hypot(down, right) / 10)
    axes, diagonals = [1j, -1j, 1, -1], np.array([1 + 1j, -1 + 1j, 1 - 1j, -1 - 1j]) / np.sqrt(2)
    np.testing.assert_allclose(
        np.angle(counts[..., :8] @ [*axes, *diagonals]), np.arctan2(down, right)
    )
    np.testing.assert_allclose(counts[..., 9], images)


def test_a_hole_has_no_counts_and_makes_no_edge():
    image = np.full((1, 8, 8, 1), 0.7)
    image[0, 2:6, 3:7] = np.nan
    edges = Edges(0, 1, 0.8, 0.1, 1, 1)
    np.testing.assert_allclose(edges.statistics(image)[..., 8], ~np.isnan(image[..., 0]))
    assert edges.cell_statistics(image, (np.array([0, 3, 8]),) * 2)[..., 8].sum() == pytest.approx(
        48
    )
