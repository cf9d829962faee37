import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from skimage.restoration import inpaint_biharmonic

from sksrt import QuadtreeARSegmenter


def error(filled, image):
    return np.mean((filled - image) ** 2)


@pytest.mark.parametrize("loss", ["scattered", "holes"])
def test_beats_biharmonic_and_keeps_known_pixels(segmenter, photograph, loss):
    y, x = np.indices(photograph.shape)
    lost = (y % 24 < 8) & (x % 24 < 8)
    if loss == "scattered":
        lost = np.random.default_rng(0).random(y.shape) < 0.5
    filled = segmenter.inpaint(np.where(lost, np.nan, photograph))
    assert_array_equal(filled[~lost], photograph[~lost])
    assert error(filled, photograph) < error(inpaint_biharmonic(1.0 * photograph, lost), photograph)
    assert_array_equal(segmenter.inpaint(np.ma.masked_array(photograph, lost)), filled)
    assert_array_equal(segmenter.inpaint(np.where(lost, 7, photograph), 255 * lost), filled)


def test_reaches_the_conditional_mean_of_a_known_process():
    # In a chain with coefficient a, a lone gap's mean is a (left + right) / (1 + a²).
    image = np.random.default_rng(0).normal(size=(64, 300))
    for x in range(1, 300):
        image[:, x] -= 0.8 * image[:, x - 1]
    damaged = image.copy()
    damaged[:, 3::7] = np.nan
    filled = QuadtreeARSegmenter(2, random_state=0).fit([image]).inpaint(damaged)
    assert_allclose(filled[:, 3::7], -0.8 * (image[:, 2::7] + image[:, 4::7]) / 1.64, atol=0.25)


def test_a_lost_channel_is_filled_from_the_others():
    image = data.astronaut()[60:140, 180:260]
    segmenter = QuadtreeARSegmenter(random_state=0).fit([data.chelsea()[::2, ::2]])
    one, every = image.astype(float), image.astype(float)
    one[30:50, 20:40, 0] = every[30:50, 20:40] = np.nan
    errors = [error(segmenter.inpaint(each)[..., 0], image[..., 0]) for each in (one, every)]
    assert errors[0] < errors[1] / 4


@pytest.mark.parametrize("shape", [(1, 2), (5, 1), (30, 300)])
def test_one_known_pixel_is_enough(segmenter, shape):
    image = np.full(shape, np.nan)
    image[-1, -1] = 100
    assert_allclose(segmenter.inpaint(image), 100, atol=25)


def test_nothing_or_everything_missing(segmenter, photograph):
    assert_array_equal(segmenter.inpaint(photograph), photograph)
    with pytest.raises(ValueError, match="Every pixel is NaN"):
        segmenter.inpaint(np.full((9, 9), np.nan))


def test_a_pattern_wider_than_the_neighbourhood_is_continued(segmenter):
    tile = np.random.default_rng(0).integers(60, 200, (7, 7))
    image, lost = np.tile(tile, (10, 10)), np.zeros((70, 70), bool)
    lost[30:36, 30:36] = True
    assert error(segmenter.inpaint(image, lost)[lost], image[lost]) < 0.4 * tile.var()


def test_wild_values_stay_and_do_not_bleed(segmenter, photograph):
    lost, hot = np.zeros(photograph.shape, bool), photograph.astype(np.uint16)
    lost[40:44, 60:64], hot[39, 61] = True, 65535
    filled = segmenter.inpaint(hot, lost)
    assert filled[39, 61] == 65535
    assert error(filled[lost], segmenter.inpaint(photograph, lost)[lost]) < 10**2


def test_a_mask_of_another_shape_is_refused(segmenter, photograph):
    with pytest.raises(ValueError, match="mask has shape"):
        segmenter.inpaint(photograph, photograph.T > 9)
