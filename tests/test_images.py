"""The readers of images that every estimator shares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.base import BaseEstimator

from sksrt import _images
from sksrt._images import (
    as_batch,
    as_image,
    group_by_size,
    shape_of,
    validate_images,
    validate_mixed_images,
)

PIXELS = np.random.default_rng(0).integers(256, size=(5, 8, 8), dtype=np.uint8)
MIXED = [PIXELS[0], PIXELS[1, :5], PIXELS[2]]


class Reader(BaseEstimator):
    def __init__(self, image_shape=None):
        self.image_shape = image_shape


def fitted_on(X):
    validate_mixed_images(reader := Reader(), X, reset=True)
    return reader


def test_palettes_keep_their_transparency_and_are_read_alike():
    rgba = np.zeros((8, 8, 4), np.uint8)
    rgba[:4, :, 3] = 255
    clear, opaque = Image.fromarray(rgba).quantize(), Image.fromarray(PIXELS[0]).convert("P")
    assert_array_equal(as_image(clear), rgba)
    assert as_image(opaque).shape == as_image(clear, 3).shape == (8, 8, 3)
    assert_array_equal(as_batch([opaque, clear])[0, ..., 3], 255)
    assert validate_images(fitted_on([clear]), [opaque], reset=False).shape == (1, 8, 8, 4)


def test_big_endian_values_become_native():
    batch = as_batch(PIXELS.astype(">u2"))
    assert batch.dtype == np.uint16
    assert_array_equal(batch[..., 0], PIXELS)


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 28, 28), (3, 20, 50), (13, 64, 64), (9, 9, 65)])
def test_channels_first_is_named(shape):
    for read in fitted_on, as_batch, lambda X: as_image(X[0]):
        with pytest.raises(ValueError, match="Channels go on the last axis"):
            read(np.zeros((2, *shape)))


def test_large_images_are_copied_in_pieces(monkeypatch):
    monkeypatch.setattr(_images, "_VALUES_AT_ONCE", 5)
    masked, expected = np.ma.masked_less(PIXELS, 99), np.where(PIXELS < 99, np.nan, PIXELS)
    for X in masked, list(masked), list(expected.astype(">f4")):
        assert_array_equal(as_batch(X)[..., 0], expected)
    assert np.shares_memory(as_batch([PIXELS[0]]), PIXELS)


def test_many_bands_are_read():
    for shape in (9, 9, 64), (40, 60, 64), (32, 32, 32):
        assert fitted_on(np.zeros((2, *shape))).image_shape_ == shape
    strips, reader = np.zeros((2, 3, 32, 32)), Reader((3, 32, 32))
    for reset in True, False:
        assert validate_images(reader, strips, reset=reset).shape == strips.shape


@pytest.mark.parametrize("form", [list, tuple, pd.Series, lambda X: list(map(Image.fromarray, X))])
def test_mixed_sizes_are_read_only_on_request(form):
    images = validate_mixed_images(reader := Reader(), form(MIXED), reset=True)
    assert reader.image_shape_ is reader.n_features_in_ is None
    for indices, batch in group_by_size(images):
        assert_array_equal(batch[..., 0], [MIXED[index] for index in indices])
    assert [indices.tolist() for indices, _ in group_by_size(images)] == [[0, 2], [1]]
    with pytest.raises(ValueError, match="same shape"):
        validate_images(Reader(), form(MIXED), reset=True)


@pytest.mark.parametrize("training", [PIXELS, MIXED])
def test_later_images_may_have_any_size(training):
    for X in PIXELS, PIXELS[:, :3], MIXED:
        images = validate_mixed_images(fitted_on(training), X, reset=False, n_channels=1)
        assert [image.shape for image in images] == [(*image.shape, 1) for image in X]


@pytest.mark.parametrize(
    ("training", "X", "message"),
    [
        (PIXELS, np.zeros((2, 49)), "49 features"),
        (PIXELS, PIXELS[0], r"\[image\]"),
        (MIXED, np.zeros((2, 64)), "mixed sizes"),
        (MIXED, np.zeros((2, 8, 8, 3)), "3 channel"),
        (PIXELS, [PIXELS[0], np.zeros((9, 9, 3))], "3 channel"),
        (PIXELS, [PIXELS[0], np.zeros((11, 10))], "past the limit"),
    ],
)
def test_later_images_are_still_checked(training, X, message):
    with pytest.raises(ValueError, match=message):
        validate_mixed_images(fitted_on(training), X, reset=False, n_channels=1, most_pixels=100)


def test_the_shape_of_every_form():
    flat = pd.DataFrame(PIXELS.reshape(5, 64))
    assert shape_of(pd.Series(list(PIXELS))) == shape_of(PIXELS.tolist()) == (5, 8, 8)
    assert shape_of(flat) == (5, 64)
