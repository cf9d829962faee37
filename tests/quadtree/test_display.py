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
