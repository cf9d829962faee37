import zlib
from itertools import count

import constriction
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from sksrt import QuadtreeARSegmenter
from sksrt.quadtree.coding.code import PixelCode, header_of, read_channels
from sksrt.quadtree.coding.levels import LENGTH_PRIOR, N_LENGTHS, Levels

CATEGORICAL = constriction.stream.model.Categorical(perfect=False)
PUBLISHED = {"split_prob": 0.5, "coef_prior": (0, 1), "noise_prior": (1, 1)}


def code_numbers(code_one, numbers=None):
    """Yield a header's numbers as they pass through a coder. A decoder is given none."""
    counts = np.full(N_LENGTHS, LENGTH_PRIOR)
    for number in count() if numbers is None else numbers.tolist():
        length = code_one(counts / counts.sum(), number.bit_length())
        counts[length] += 1
        found = min(length, 1)
        for place in range(length - 2, -1, -1):
            found = 2 * found + code_one(np.full(2, 0.5), number >> place & 1)
        yield found


def encode(segmenter, image):
    encoder, channels = (
        constriction.stream.queue.RangeEncoder(),
        read_channels(segmenter._model, image),
    )

    def code_one(chances, symbol):
        assert_allclose(chances.sum(), 1)
        encoder.encode(np.int32([symbol]), CATEGORICAL, chances[None])
        return int(symbol)

    list(code_numbers(code_one, header_of(channels)))
    code = PixelCode(segmenter._model, image.shape, segmenter.noise_prior is None)
    for plane, (levels, back) in zip(np.moveaxis(image, 2, 0), channels, strict=True):
        code.begin_channel(levels, is_known := back > 0 or levels.n_symbols == 1)
        for symbol in levels.symbols(plane.ravel()):
            code.observe(np.array([symbol if is_known else code_one(code.predict(), symbol)]))
    return encoder.get_compressed()


def decode(segmenter, words, shape):
    decoder = constriction.stream.queue.RangeDecoder(words)

    def code_one(chances, _=None):
        return int(decoder.decode(CATEGORICAL, chances[None])[0])

    numbers, channels, symbols = code_numbers(code_one), [], []
    for _ in range(shape[2]):
        back = next(numbers)
        channels.append((channels[-back][0] if back else Levels.from_numbers(numbers), back))
    code = PixelCode(segmenter._model, shape, segmenter.noise_prior is None)
    for levels, back in channels:
        code.begin_channel(levels, is_known := back > 0 or levels.n_symbols == 1)
        symbols.append(symbols[-back] if back else np.zeros(shape[0] * shape[1], int))
        for pixel in symbols[-1][:, None]:
            pixel[:] = pixel if is_known else code_one(code.predict())
            code.observe(pixel)
    planes = [np.append(c[0].values, np.nan)[s] for c, s in zip(channels, symbols, strict=True)]
    return np.transpose(planes).reshape(shape)


@pytest.mark.parametrize("kind", ["grey", "saturated", "damaged", "colour", "published"])
def test_a_range_coder_achieves_the_code_length(kind, segmenter, photograph):
    image = photograph[20:65, 30:80, None]
    if kind == "saturated":
        image = (3.0 * image - 200).clip(0, 255).astype(np.uint8)
    if kind == "damaged":
        image = image // 5 * 5.0 - 30
        image[5:9], image[20, 20], image[30:, :4] = np.nan, 65535, -9999
    if kind == "colour":
        image, training = (
            np.dstack([x, x[..., 1], 0 * x[..., 0]])
            for x in (data.astronaut()[100:120, 200:230], data.chelsea()[:64, :64])
        )
        segmenter = QuadtreeARSegmenter(4, image_shape=training.shape).fit([training])
    if kind == "published":
        image = image[:20]
        segmenter = QuadtreeARSegmenter(4, min_block_size=1, **PUBLISHED).fit([image])
    words = encode(segmenter, image)
    assert_array_equal(decode(segmenter, words, image.shape), image)
    assert_allclose(8 * words.nbytes, segmenter.code_length(image), rtol=0.001, atol=48)


def test_the_published_code_is_as_long_as_its_evidence_says():
    image = np.random.default_rng(0).normal(0, 9, (64, 64)).round()
    segmenter = QuadtreeARSegmenter(4, min_block_size=1, **PUBLISHED).fit([image])
    assert_allclose(segmenter.code_length(image), -segmenter.score([image]) / np.log(2), rtol=0.005)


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


def own_length(image):
    return QuadtreeARSegmenter().fit([image]).code_length(image)


@pytest.mark.parametrize("seed", range(3))
def test_how_levels_are_stored_changes_only_the_header(photograph, seed):
    gain, shift = np.random.default_rng(seed).integers([2, -9999], [300, 9999])
    stored = (gain * photograph.astype(int) + shift).astype(">i4")
    assert_allclose(own_length(stored), own_length(photograph), rtol=0.003)


def test_unused_levels_cost_nothing(photograph):
    dense = photograph // 6
    stretched = (dense * 5.9).round()
    assert own_length(stretched) < 1.02 * own_length(dense)


def test_a_no_data_area_and_hot_pixels_cost_little(segmenter, photograph):
    damaged = photograph.astype(int)
    damaged[:, 96:], damaged[9::20, 9:90:20] = -9999, 65535
    assert segmenter.code_length(damaged) < 1.05 * segmenter.code_length(photograph[:, :96])


def test_a_channel_costs_only_what_is_new_in_it(photograph):
    noise = np.random.default_rng(0).normal(0, 2, photograph.shape)
    both = np.dstack([photograph, (0.8 * photograph + noise).round()])
    extra = (own_length(both) - own_length(photograph)) / photograph.size
    assert_allclose(extra, np.log2(2 * np.sqrt(2 * np.pi * np.e)), atol=0.2)


def test_fractions_are_refused(segmenter, photograph):
    with pytest.raises(ValueError, match="whole grey levels"):
        segmenter.code_length(photograph.astype(float) + 0.5)
