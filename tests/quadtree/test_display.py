import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from sksrt import QuadtreeARSegmenter
from sksrt.plotting import QuadtreeDisplay


def test_every_leaf_is_outlined(segmenter, photograph):
    ax = Figure().subplots()
    display = QuadtreeDisplay.from_estimator(segmenter, photograph, ax=ax)
    assert display.ax_ is ax
    corners = [ring[0][::-1] for ring in ax.collections[0].get_segments()]
    assert_array_equal(corners, display.tree.boxes[:, :2])
    with pytest.raises(ValueError, match="n_textures"):
        display.plot(ax, kind="textures")


def test_textures_lie_over_the_image(photograph):
    segmenter = QuadtreeARSegmenter(4, n_textures=2, random_state=0).fit([photograph])
    display = QuadtreeDisplay.from_estimator(segmenter, photograph, ax=Figure().subplots())
    picture, tint = display.ax_.images
    assert_array_equal(tint.get_array(), display.tree.textures)
    assert tint.get_extent() == picture.get_extent()
    assert len(display.plot(Figure().subplots(), kind="blocks").ax_.images) == 1


def test_borders_run_between_the_pixels_that_differ(segmenter):
    image = np.zeros((3, 4))
    tree = segmenter.segment(image)
    tree.textures = np.pad([[7]], [(1, 1), (2, 1)])
    ax = QuadtreeDisplay(tree, image).plot(Figure().subplots(), kind="borders").ax_
    sides = {tuple(side.ravel()) for side in ax.collections[0].get_segments()}
    assert sides == {(2, 1, 3, 1), (2, 2, 3, 2), (2, 1, 2, 2), (3, 1, 3, 2)}
