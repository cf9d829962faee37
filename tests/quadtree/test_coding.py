import zlib

import constriction
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import stdtr
from skimage import data

from sksrt import QuadtreeARSegmenter
from sksrt.quadtree.sequential import SequentialPass

CATEGORICAL = constriction.stream.model.Categorical(perfect=False)


def run_coder(segmenter, shape, code_one):
    """Call ``code_one`` with each value's probabilities, rounded here by scipy, in turn."""
    sequence, values = SequentialPass(segmenter._model, shape, 255), []
    for _ in range(np.prod(shape)):
        weights, locations, scales, dofs = sequence.predict()
        below = stdtr(dofs, (np.arange(0.5, 255)[:, None] - locations) / scales) @ weights
        values.append(code_one(np.diff(below, prepend=0, append=1).clip(0)[None]))
        sequence.observe(values[-1])
    return np.reshape(values, (shape[2], *shape[:2])).transpose(1, 2, 0)


@pytest.mark.parametrize("kind", ["grey", "saturated", "colour"])
def test_a_range_coder_achieves_the_code_length(kind, segmenter, photograph):
    image = photograph[20:65, 30:80, None]
    if kind == "saturated":
        image = (3.0 * image - 200).clip(0, 255).astype(np.uint8)
    if kind == "colour":
        image = data.astronaut()[100:120, 200:230]
        segmenter = QuadtreeARSegmenter().fit([data.chelsea()[:128, :128]])
    encoder = constriction.stream.queue.RangeEncoder()
    symbols = iter(np.moveaxis(image, 2, 0).reshape(-1, 1).astype(np.int32))

    def encode(probabilities):
        encoder.encode(symbol := next(symbols), CATEGORICAL, probabilities)
        return symbol

    run_coder(segmenter, image.shape, encode)
    words = encoder.get_compressed()
    decoder = constriction.stream.queue.RangeDecoder(words)
    decoded = run_coder(segmenter, image.shape, lambda each: decoder.decode(CATEGORICAL, each))
    assert_array_equal(decoded, image)
    assert_allclose(8 * words.nbytes, segmenter.code_length(image), rtol=0.001, atol=48)


def test_codes_of_all_binary_images_meet_krafts_equality():
    images = (np.arange(512)[:, None] >> np.arange(9) & 1).astype(bool).reshape(-1, 3, 3)
    segmenter = QuadtreeARSegmenter(4, min_block_size=1).fit(images[::7])
    assert_allclose(sum(2 ** -segmenter.code_length(image) for image in images), 1)


def test_code_is_far_shorter_than_deflate(segmenter, photograph):
    differences = np.diff(photograph, prepend=np.uint8(0)).tobytes()
    assert segmenter.code_length(photograph) < 0.85 * 8 * len(zlib.compress(differences, 9))


def test_flat_image_costs_almost_nothing(segmenter):
    assert segmenter.code_length(np.full((128, 128), 90, np.uint8)) < 0.02 * 128**2


def test_eight_bits_of_noise_cost_eight_more_bits(photograph):
    noise = np.random.default_rng(0).integers(256, size=photograph.shape, dtype=np.uint16)
    images = photograph, photograph.astype(np.uint16) * 256 + noise
    narrow, wide = (QuadtreeARSegmenter().fit([each]).code_length(each) for each in images)
    assert_allclose((wide - narrow) / photograph.size, 8, atol=0.15)


def test_dtype_of_whole_numbers_does_not_matter(segmenter, photograph):
    lengths = {segmenter.code_length(photograph.astype(kind)) for kind in ("u1", "i8", "f4")}
    assert len(lengths) == 1


@pytest.mark.parametrize("change", [0.5, -30])
def test_other_values_are_refused(segmenter, photograph, change):
    with pytest.raises(ValueError, match="whole grey levels"):
        segmenter.code_length(photograph.astype(float) + change)
