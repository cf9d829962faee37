import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from sksrt import QuadtreeARSegmenter
from sksrt.quadtree.textures import fitting

from .mosaics import WEDGES, real_mosaic

IMAGE = real_mosaic()


def strokes(*labels):
    """One in each wedge, unless its label is -1."""
    scribbles = np.full(WEDGES.shape, -1)
    for label, (y, x) in zip(labels, [(40, 20), (160, 60), (70, 150)], strict=True):
        scribbles[y : y + 2, x : x + 40] = label
    return scribbles


@pytest.mark.parametrize("labels", [(0, 1, 2), (300, 7, 12), (1, 1, 4), (5, 0, 5)])
def test_the_result_has_the_users_labels_on_new_images_too(labels):
    segmenter = QuadtreeARSegmenter(n_textures="auto").fit([IMAGE], scribbles=[strokes(*labels)])
    assert_array_equal(segmenter.texture_labels_, np.unique(labels))
    for image, least in (IMAGE, 0.95), (real_mosaic(200), 0.85):
        assert np.mean(segmenter.segment(image).textures == np.take(labels, WEDGES)) > least


def test_further_textures_take_the_next_labels():
    segmenter = QuadtreeARSegmenter(n_textures=3, output="textures")
    found = make_pipeline(segmenter).fit_transform(
        [IMAGE], quadtreearsegmenter__scribbles=[strokes(4, -1, 2)]
    )
    assert np.mean(found == np.take([4, 5, 2], WEDGES).ravel()) > 0.95


def test_strokes_are_found_among_more_pixels_than_are_sampled(monkeypatch):
    monkeypatch.setattr(fitting, "_SAMPLE_PIXELS", 6 * 128**2)
    images = [IMAGE[:90, :50]] * 20 + [IMAGE]
    scribbles = [np.full((90, 50), -1)] * 20 + [strokes(0, 1, 2)]
    segmenter = QuadtreeARSegmenter().fit(images, scribbles=scribbles)
    assert np.mean(segmenter.segment(IMAGE).textures == WEDGES) > 0.9


@pytest.mark.parametrize(
    ("scribbles", "message"),
    [
        (strokes(0, 1, 2), r"scribbles=\[labels\]"),
        (3, "one label image for each"),
        ([strokes(0, 1, 2)[:100]], r"shape \(100, 200\)"),
        ([strokes(-1, -1, -1)], "no label"),
        ([strokes(0, 1, -2)], "whole numbers"),
        ([strokes(0, 1, 2) / 2], "whole numbers"),
        ([strokes(0, 1, 2)], "more than n_textures=2"),
        ([strokes(0, -1, 2)], "label 0 lie only on missing"),
    ],
)
def test_bad_scribbles_are_named(scribbles, message):
    image = np.where(WEDGES == 0, np.nan, IMAGE)
    with pytest.raises(ValueError, match=message):
        QuadtreeARSegmenter(2, n_textures=2).fit([image], scribbles=scribbles)
