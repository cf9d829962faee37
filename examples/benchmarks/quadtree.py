"""The segmenter beside its peers on one core: textures, code length, speed and inpainting."""

import os
import subprocess
import sys

import imagecodecs
import numpy as np
from common import arguments, timed
from PIL import Image
from quadtree_peers import (
    forest_from_scribbles,
    fsr_fast,
    gabor_kmeans,
    jpeg_xl_bits,
    mosaic,
    scribbles,
)
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.segmentation import slic
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from sksrt import QuadtreeARSegmenter

GREEN, COLOUR = 1, slice(3)
TIME_TEXTURES = """
import sys, time, numpy, sksrt
times = []
for image in numpy.load(sys.argv[1])["X"][[0, 0, 1, 2, 3, 4]]:
    start = time.perf_counter()
    sksrt.QuadtreeARSegmenter(n_textures=5, random_state=0).fit([image]).segment(image)
    times.append(time.perf_counter() - start)
print(numpy.mean(times[1:]))
"""


def fit_on_photographs(channels=GREEN, **parameters):
    """Fit on photographs that come with scikit-image, none of which is scored."""
    colour = data.astronaut(), data.chelsea(), data.coffee(), data.stereo_motorcycle()[0]
    crops = [image[:300, -448:, channels] for image in colour]
    return QuadtreeARSegmenter(random_state=0, **parameters).fit(crops)


def planes(folder, name, channels=GREEN):
    """Read some channels of a folder's images, by name."""
    if folder is None or not (paths := sorted((folder / name).glob("*.png"))):
        raise SystemExit(f"This part needs --data FOLDER, with PNG images in FOLDER/{name}.")
    images = {path.stem: np.array(Image.open(path).convert("RGB")) for path in paths}
    return {stem: np.ascontiguousarray(image[..., channels]) for stem, image in images.items()}


def table(title, columns, rows):
    """Print (name, numbers) rows as they come, then their mean."""
    print(f"\n{title:14}" + "".join(f"{column:>14}" for column in columns))
    seen = []
    for name, numbers in rows:
        seen.append(numbers)
        print(f"{name:<14}" + "".join(f"{number:14.3f}" for number in numbers), flush=True)
    print(f"{'mean':14}" + "".join(f"{number:14.3f}" for number in np.mean(seen, axis=0)))


def textures_in(image, n_textures=None, strokes=None):
    segmenter = QuadtreeARSegmenter(n_textures=n_textures)
    return segmenter.fit([image], scribbles=strokes).segment(image).textures


def agreements(truth, *maps):
    return [adjusted_rand_score(truth.ravel(), each.ravel()) for each in maps]


def mosaics(folder):
    def row(image, truth):
        found = textures_in(image, 3), textures_in(image, "auto"), gabor_kmeans(image, 3)
        return agreements(truth, *found)

    columns = "count given", "count found", "Gabor"
    table("Mosaic", columns, ((seed, row(*mosaic(seed))) for seed in range(10)))


def outex(folder):
    images, truth, published = (np.load(folder / "outex.npz")[k] for k in ("X", "y", "pca_ms"))

    def row(index):
        image, strokes = images[index], scribbles(truth, index)
        found = textures_in(image, 5), textures_in(image, "auto"), published[index]
        taught = textures_in(image, strokes=[strokes]), forest_from_scribbles(image, strokes)
        return *agreements(truth, *found), *(np.mean(each == truth) for each in taught)

    columns = "count given", "count found", "PCA-MS", "scribbles", "forest"
    table("Outex", columns, ((index, row(index)) for index in range(len(images))))


def coding(folder):
    columns = "bits a value", "JPEG XL", "JPEG-LS", "over XL"
    sets = ("kodak", GREEN), ("kodak", COLOUR), ("waterloo1", GREEN), ("waterloo2", GREEN)
    for name, channels in sets:
        segmenter, rows = fit_on_photographs(channels), []
        for stem, image in planes(folder, name, channels).items():
            ours, theirs = segmenter.code_length(image), jpeg_xl_bits(image)
            lengths = np.array([ours, theirs, 8 * len(imagecodecs.jpegls_encode(image))])
            rows.append((stem, [*lengths / image.size, ours / theirs]))
        table(name, columns, rows)


def segment(folder):
    segmenter = fit_on_photographs(n_neighbors=4)

    def row(image):
        ours = timed(segmenter.segment, image, repeats=30)[1]
        theirs = min(
            timed(slic, image, 500, compactness, channel_axis=None, repeats=5)[1]
            for compactness in (0.1, 10)
        )
        return 1e3 * ours, 1e3 * theirs, theirs / ours

    rows = ((name, row(getattr(data, name)())) for name in ("camera", "moon", "brick", "grass"))
    table("512×512", ["ms", "SLIC ms", "ratio"], rows)


def lose(shape, loss, rng):
    """Mark half of the pixels, or 300 holes at any offset from the tree's blocks."""
    lost = rng.random(shape) < 0.5
    if loss == "holes":
        lost[:] = False
        for y, x in rng.integers(np.subtract(shape, 7), size=(300, 2)):
            lost[y : y + 8, x : x + 8] = True
    return lost


def inpaint(folder, loss):
    segmenter, rng = fit_on_photographs(), np.random.default_rng(0)

    def row(image):
        lost = lose(image.shape, loss, rng)
        fills = segmenter.inpaint(image, lost), 1.0 * fsr_fast(image, lost)
        return [peak_signal_noise_ratio(1.0 * image, each, data_range=255) for each in fills]

    # The peer takes half a minute on each image with scattered losses.
    chosen = list(planes(folder, "kodak").items())[:: 4 if loss == "scattered" else 1]
    rows = ((stem, row(image)) for stem, image in chosen)
    table(loss, ["PSNR", "FSR_FAST"], rows)


def ratios(folder, earlier=None):
    """Time each job against its peer, and textures against the release unpacked in ``earlier``."""

    def report(job, ours, theirs):
        print(f"{job:44}{ours:7.2f} s {theirs:7.2f} s {ours / theirs:7.2f}", flush=True)

    def time_textures(**place):
        one_core = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-c", TIME_TEXTURES, (folder / "outex.npz").resolve()]
        return float(subprocess.check_output(command, env=one_core, **place))

    if earlier:  # Python looks in its working folder first
        report(
            "Fit and segment a mosaic / earlier release",
            time_textures(),
            time_textures(cwd=earlier),
        )
    for name, channels, step in ("green", GREEN, 2), ("colour", COLOUR, 6):
        segmenter = fit_on_photographs(channels)
        images = list(planes(folder, "kodak", channels).values())[::step]
        segmenter.code_length(images[0][:8])  # compiles
        coders = segmenter.code_length, jpeg_xl_bits
        seconds = np.mean([[timed(each, image)[1] for each in coders] for image in images], 0)
        report(f"code_length, {name} / JPEG XL", *seconds)
    segmenter, image = fit_on_photographs(), next(iter(planes(folder, "kodak").values()))
    segmenter.inpaint(image[:64, :64], np.eye(64))  # compiles
    for loss, part in ("holes", image), ("scattered", image[:256, :384].copy()):
        lost = lose(part.shape, loss, np.random.default_rng(0))
        seconds = [timed(each, part, lost)[1] for each in (segmenter.inpaint, fsr_fast)]
        report(f"inpaint, {loss} / FSR_FAST", *seconds)


if __name__ == "__main__":
    parts = "mosaics,outex,coding,segment,holes,scattered,ratios"
    options = arguments(__doc__, parts=parts, earlier="")
    runs = {
        "mosaics": mosaics,
        "outex": outex,
        "coding": coding,
        "segment": segment,
        "holes": lambda folder: inpaint(folder, "holes"),
        "scattered": lambda folder: inpaint(folder, "scattered"),
        "ratios": lambda folder: ratios(folder, options.earlier),
    }
    with threadpool_limits(1):
        for part in options.parts.split(","):
            runs[part](options.data)
