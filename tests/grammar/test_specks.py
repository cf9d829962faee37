"""Specks are found and filled in known pictures, whatever their units."""

import numpy as np
import pytest
from skimage import data

from sksrt import SRTClassifier
from sksrt.grammar.specks import without_specks

ROWS, COLUMNS = np.indices((12, 12))
SLOPE = (50.0 + 4 * ROWS + 3 * COLUMNS)[None, ..., None]


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("places", [[(5, 5)], [(0, 0), (11, 6)], [(2, 8), (7, 3), (7, 4)]])
def test_specks_on_a_slope_are_filled_and_nothing_else_is_touched(places, level):
    speckled = SLOPE.copy()
    speckled[0, *np.transpose(places)] = level
    mended = without_specks(speckled, 2)
    np.testing.assert_allclose(mended, SLOPE, atol=8)
    np.testing.assert_array_equal(mended[speckled == SLOPE], SLOPE[speckled == SLOPE])
    assert np.isin(mended, SLOPE).all()


@pytest.mark.parametrize("picture", [ROWS == 4, COLUMNS > 6, (ROWS > 3) & (COLUMNS > 5)])
def test_lines_edges_and_corners_are_no_specks(picture):
    image = picture[None, ..., None] * 1.0
    np.testing.assert_array_equal(without_specks(image, 2), image)


@pytest.mark.parametrize("seed", range(4))
def test_mending_follows_any_gain_and_offset(seed):
    rng = np.random.default_rng(seed)
    crops = data.camera().reshape(32, 16, 32, 16).swapaxes(1, 2).reshape(-1, 16, 16, 1)[seed::16]
    images = np.where(rng.random(crops.shape) < 0.005, 255.0, crops)
    gain, offset = (-1) ** seed * 10 ** rng.uniform(-2, 2), rng.uniform(-300, 300)
    mended = without_specks(gain * (images + offset), 2) / gain - offset
    np.testing.assert_allclose(mended, without_specks(images, 2), atol=1e-6)
    assert np.mean(mended[images != crops] > 254) < 0.1


@pytest.mark.parametrize("threshold", [0.5, np.nan, "strict"])
def test_a_senseless_threshold_is_refused(threshold):
    with pytest.raises(ValueError, match="speck_threshold"):
        SRTClassifier(speck_threshold=threshold).fit(np.zeros((2, 8, 8)), [0, 1])
