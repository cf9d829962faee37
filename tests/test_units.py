"""The robust range, and the guard against other units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data
from sklearn.datasets import load_digits

from sksrt._units import check_units, guarded_range, robust_range

DIGITS = load_digits().images[:100, ..., None]
PATCHES = data.camera().reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64, 1)
SETS = {
    "digits": DIGITS,
    "photographs": PATCHES,
    "binary": (DIGITS > 7) * 1.0,
    "noise": np.random.default_rng(0).normal(500, 20, (20, 30, 30, 3)),
}


def hot_pixels(images, rng):
    return np.where(rng.random(images.shape) < 0.002, rng.uniform(1e4, 6e4, images.shape), images)


def stuck_pixel(images, rng):
    images[:, 3, 3] = 65535
    return images


def padding(images, rng):
    images[:, : images.shape[1] // 4] = -2000
    return images


def mostly_no_data(images, rng):
    return hot_pixels(np.where(rng.random(images.shape) < 0.7, -9999, images), rng)


DAMAGES = [hot_pixels, stuck_pixel, padding, mostly_no_data]


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("damage", DAMAGES)
def test_wild_values_neither_move_the_range_nor_are_refused(name, damage):
    low, high = robust_range(SETS[name])
    assert_allclose([low, high], np.percentile(SETS[name], [0.2, 99.8]), atol=0.03 * (high - low))
    damaged = damage(SETS[name].astype(float), np.random.default_rng(0))
    assert_allclose(robust_range(damaged), (low, high), atol=0.03 * (high - low))
    check_units(damaged, low, high)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("gain", "shift"), [(257, 0), (1, -2000), (-1, 255), (1e-3, 0)])
def test_the_range_follows_the_units(name, gain, shift):
    images = SETS[name].astype(float)
    expected = np.sort(gain * np.array(robust_range(images)) + shift)
    assert_allclose(robust_range(gain * images + shift), expected)


def test_a_plain_ground_and_a_rare_figure_both_count():
    images = np.zeros((10, 64, 64, 1))
    images[:, 5, :6, 0] = np.arange(200, 260, 10)
    assert robust_range(images) == (0, 250)
    assert robust_range([images[0], images[1, :9]]) == (0, 250)
    assert robust_range(np.full((2, 4, 4, 1), np.nan)) == (0, 0)


@pytest.mark.parametrize(
    ("image", "trained"),
    [
        (PATCHES[20] / 255, (0, 255)),
        (DIGITS[0] / 16, (0, 16)),
        ((PATCHES[20] - 120.0) / 70, (0, 255)),
        (PATCHES[20] > 100, (0, 255)),
        (PATCHES[20], (0, 1)),
        (PATCHES[20], (-1, 1)),
        (PATCHES[20], (0, 65535)),
        (PATCHES[20] * 257.0, (0, 255)),
        ((DIGITS[0] > 7) * 255, (0, 1)),
    ],
)
def test_a_mistake_of_units_is_refused_alone_and_in_any_batch(image, trained):
    fine = np.random.default_rng(0).uniform(*trained, (40, 40, 1))
    check_units([fine], *trained)
    for images in image[None], [fine, fine, image]:
        with pytest.raises(ValueError, match="same scale"):
            check_units(images, *trained)


@pytest.mark.parametrize(
    ("images", "trained"),
    [
        (PATCHES // 64, (0, 255)),
        (PATCHES[[0, 20]] / 8, (0, 255)),
        ((DIGITS > 8) * 1.0, (0, 16)),
        (PATCHES.astype(np.uint16), (0, 65535)),
        (PATCHES / 255e3, (0, 1)),
        (PATCHES, (0, 7)),
        (np.full((1, 8, 8, 1), 0.5), (0, 255)),
        (np.full((1, 8, 8, 1), np.nan), (0, 255)),
    ],
)
def test_dark_bright_and_blank_images_pass(images, trained):
    assert check_units(images, *trained) is None


def test_training_images_in_mixed_units_pass():
    images = np.concatenate([PATCHES, PATCHES[20:21] / 255])
    assert check_units(images, *guarded_range(images)) is None
    assert guarded_range(PATCHES) == robust_range(PATCHES)
