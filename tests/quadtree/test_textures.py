import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from skimage import data
from skimage.measure import label, regionprops
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksrt import QuadtreeARSegmenter
from sksrt.quadtree import forest
from sksrt.quadtree.regions import connected_regions
from sksrt.quadtree.textures import maps, smoothing

from .mosaics import DISC, WEDGES, disc_of_stripes, found_in, real_mosaic
from .reference import all_trees


@pytest.fixture(scope="module")
def stripes():
    segmenter = QuadtreeARSegmenter(4, n_textures=2, output="textures", random_state=0)
    return segmenter.fit([disc_of_stripes(0, (128, 128))[0]])


def test_regions_are_found_in_a_new_image(stripes):
    image, disc = disc_of_stripes(1, (150, 203))
    assert adjusted_rand_score(disc.ravel(), stripes.segment(image).textures.ravel()) > 0.9


def test_colour_regions_are_found():
    image, disc = disc_of_stripes(0, (128, 128, 3))
    found = QuadtreeARSegmenter(n_textures=2, output="textures", random_state=0).fit_transform(
        [image]
    )
    assert adjusted_rand_score(disc.ravel(), found[0]) > 0.9


@pytest.mark.parametrize("n_textures", [3, "auto"])
def test_real_textures_are_found_whatever_the_seed(n_textures):
    one, other = (found_in(real_mosaic(), n_textures=n_textures, random_state=k) for k in (0, 1))
    assert adjusted_rand_score(WEDGES.ravel(), one.ravel()) > 0.9
    assert_array_equal(one, other)


@pytest.mark.parametrize(
    "image",
    [
        data.brick()[:300, :300],
        data.grass()[:200, :300],
        np.random.default_rng(0).normal(size=(128, 128, 3)),
        np.random.default_rng(0).normal(np.linspace(0, 10, 200), size=(200, 200)),
        np.full((40, 40), 7),
    ],
    ids=["brick", "grass", "noise", "uneven light", "flat"],
)
def test_one_texture_is_counted_as_one(image):
    assert QuadtreeARSegmenter(n_textures="auto").fit([image]).n_textures_ == 1


def cues():
    rng, (y, x) = np.random.default_rng(0), np.indices(DISC.shape)
    bands = rng.normal(size=(*DISC.shape, 9))
    return {
        "brightness": rng.normal(DISC, 1),
        "flat tones": 100 + 50 * DISC,
        "hue": bands[..., :3] + DISC[..., None] * [0.5, -0.5, 0],
        "one band's contrast": bands * (1 + DISC[..., None] * np.eye(9)[6]),
        "coarse stripes": rng.normal(np.sin(np.where(DISC, y, x) / 4), 1),
    }


@pytest.mark.parametrize("cue", cues())
def test_each_cue_counts(cue):
    assert adjusted_rand_score(DISC.ravel(), found_in(cues()[cue], n_textures=2).ravel()) > 0.8


@pytest.mark.parametrize("column", [61, 62, 63])
def test_a_border_is_placed_between_the_cells(column):
    image = np.random.default_rng(0).normal(size=(128, 128))
    image[:, column:] = 5 * image[:, column:] + 10
    found = found_in(image, n_textures=2)
    assert abs(np.median((found == found[0, 0]).sum(1)) - column) <= 0.5


def test_probabilities_match_the_labels_and_fall_at_borders(stripes):
    image, disc = disc_of_stripes(1, (150, 203))
    tree = stripes.segment(image)
    assert_allclose(tree.texture_proba.sum(2), 1, atol=1e-4)
    assert_array_equal(stripes.texture_labels_[tree.texture_proba.argmax(2)], tree.textures)
    is_right, confidence = (tree.textures != tree.textures[0, 0]) == disc, tree.texture_proba.max(2)
    assert confidence[~is_right].mean() < 0.9 < confidence[is_right].mean()
    assert [region.area for region in regionprops(tree.regions)] == pytest.approx(
        [np.sum(~disc), disc.sum()], rel=0.05
    )


def test_the_posterior_over_textures_agrees_with_enumeration(monkeypatch):
    monkeypatch.setattr(smoothing, "_N_LEVELS", 3)
    ratios = np.random.default_rng(0).uniform(0.2, 1, (3, 1, 3, 2)).astype(np.float32)
    padded = np.pad(ratios[:, 0], [(0, 0), (1, 0), (2, 0)], constant_values=1)
    joint, posteriors = [], []
    for log_prior, leaves in all_trees((4, 4), [0.3, 0.3], 4):
        joint.append(log_prior)
        posteriors.append(np.zeros((3, 4, 4)))
        for y, x, side in leaves:
            likelihoods = padded[:, y : y + side, x : x + side].prod((1, 2), keepdims=True)
            joint[-1] += np.log(likelihoods.mean())
            posteriors[-1][:, y : y + side, x : x + side] = likelihoods / likelihoods.sum()
    expected = np.tensordot(softmax(joint), posteriors, 1)[:, 1:, 2:]
    assert_allclose(smoothing.posterior(ratios, [(1, 2)])[:, 0], expected, atol=1e-5)


def test_regions_are_those_of_scikit_image(monkeypatch):
    monkeypatch.setattr(forest, "_VALUES_AT_ONCE", 200)
    labels = np.random.default_rng(0).integers(1, 3, (40, 50))
    assert_array_equal(connected_regions(labels, None), label(labels, connectivity=1))


@pytest.mark.parametrize(("gap", "n_regions"), [(4, 1), (5, 2)])
def test_only_a_wide_gap_parts_a_region(gap, n_regions):
    missing = np.zeros((20, 20), bool)
    missing[8 : 8 + gap] = True
    regions = connected_regions(np.zeros((20, 20), int), missing)
    assert_array_equal(regions == 0, missing)
    assert regions[0, 0] == 1 and regions[-1, -1] == n_regions


def test_neither_tiles_nor_batches_change_the_map(stripes, monkeypatch):
    images = np.random.default_rng(0).normal(size=(3, 128, 128))  # of neither texture
    assert_array_equal(stripes.transform(images)[2], stripes.segment(images[2]).textures.ravel())
    large = np.tile(images[0], (3, 4))[:290, :410]
    large[:, 150:] = disc_of_stripes(1, (290, 260))[0]
    whole = stripes.segment(large)
    monkeypatch.setattr(maps, "_TILE_SIDE", 128)
    assert 0.05 < whole.textures.mean() < 0.95
    assert_array_equal(stripes.segment(large).textures, whole.textures)
    assert_allclose(stripes.segment(large).texture_proba, whole.texture_proba, atol=1e-4)


def test_more_textures_than_cells():
    image = np.random.default_rng(0).normal(size=(5, 6))
    segmenter = QuadtreeARSegmenter(n_textures=9, output="features", random_state=0)
    assert_allclose(segmenter.fit_transform([image])[:, -9:].sum(), 1)


def test_features_classify_texture_patches():
    whole = np.array([data.brick(), data.grass(), data.gravel()])[:, :256]
    patches = whole.reshape(3, 8, 32, 16, 32).transpose(1, 3, 0, 2, 4).reshape(-1, 32, 32)
    labels = np.arange(len(patches)) % 3
    model = make_pipeline(
        QuadtreeARSegmenter(output="features"), StandardScaler(), LogisticRegression()
    )
    assert model.fit(patches[:90], labels[:90]).score(patches[90:], labels[90:]) > 0.95
