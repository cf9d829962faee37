"""The segmenter beside its peers on one core: textures, code length, speed and inpainting."""

import imagecodecs
import numpy as np
from common import arguments, timed
from PIL import Image
from quadtree_peers import gabor_kmeans, mosaic
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import inpaint_biharmonic
from skimage.segmentation import slic
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from sksrt import QuadtreeARSegmenter


def fit_on_photographs(**parameters):
    """Fit on green planes that come with scikit-image, none of which is scored."""
    colour = data.astronaut(), data.chelsea(), data.coffee(), data.stereo_motorcycle()[0]
    crops = [image[:300, -448:, 1] for image in colour]
    return QuadtreeARSegmenter(random_state=0, **parameters).fit(crops)


def planes(folder, name):
    """Read a folder's images by name, taking the green plane of colour ones."""
    if folder is None or not (paths := sorted((folder / name).glob("*.png"))):
        raise SystemExit(f"This part needs --data FOLDER, with PNG images in FOLDER/{name}.")
    images = {path.stem: np.array(Image.open(path).convert("RGB")) for path in paths}
    return {stem: np.ascontiguousarray(image[..., 1]) for stem, image in images.items()}


def table(title, columns, rows):
    """Print (name, numbers) rows as they come, then their mean."""
    print(f"\n{title:14}" + "".join(f"{column:>14}" for column in columns))
    seen = []
    for name, numbers in rows:
        seen.append(numbers)
        print(f"{name:<14}" + "".join(f"{number:14.3f}" for number in numbers), flush=True)
    print(f"{'mean':14}" + "".join(f"{number:14.3f}" for number in np.mean(seen, axis=0)))


def textures(folder):
    def ours(image, n_textures):
        segmenter = QuadtreeARSegmenter(n_textures=n_textures, random_state=0)
        return segmenter.fit([image]).segment(image).textures

    def row(image, truth):
        maps, seconds = zip(*(timed(each, image, 3) for each in (ours, gabor_kmeans)), strict=True)
        return *(adjusted_rand_score(truth.ravel(), each.ravel()) for each in maps), *seconds

    row(*mosaic(0))  # compiles
    columns = "ARI", "Gabor ARI", "seconds", "Gabor seconds"
    table("Mosaic", columns, ((seed, row(*mosaic(seed))) for seed in range(10)))


def coding(folder):
    segmenter = fit_on_photographs()
    segmenter.code_length(data.text())  # compiles

    def row(image):
        bits, seconds = timed(segmenter.code_length, image)
        jxl, theirs = timed(imagecodecs.jpegxl_encode, image, lossless=True, effort=9, numthreads=1)
        lengths = np.array([bits, 8 * len(jxl), 8 * len(imagecodecs.jpegls_encode(image))])
        return *lengths / image.size, seconds, theirs

    columns = "bits a pixel", "JPEG XL", "JPEG-LS", "seconds", "XL seconds"
    for name in "kodak", "waterloo1", "waterloo2":
        table(name, columns, ((stem, row(image)) for stem, image in planes(folder, name).items()))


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


def inpaint(folder, loss):
    segmenter, rng = fit_on_photographs(), np.random.default_rng(0)

    def row(image):
        lost = rng.random(image.shape) < 0.5
        if loss == "holes":  # 300 of them, at any offset from the tree's blocks
            lost[:] = False
            for y, x in rng.integers(np.subtract(image.shape, 7), size=(300, 2)):
                lost[y : y + 8, x : x + 8] = True
        ours, seconds = timed(segmenter.inpaint, np.where(lost, np.nan, image))
        peer, theirs = timed(inpaint_biharmonic, np.where(lost, 0.0, image), lost)
        psnr = [peak_signal_noise_ratio(1.0 * image, x, data_range=255) for x in (ours, peer)]
        return *psnr, seconds, theirs

    rows = ((stem, row(image)) for stem, image in planes(folder, "kodak").items())
    table(loss, ["PSNR", "biharmonic", "seconds", "its seconds"], rows)


PARTS = {
    "textures": textures,
    "coding": coding,
    "segment": segment,
    "scattered": lambda folder: inpaint(folder, "scattered"),
    "holes": lambda folder: inpaint(folder, "holes"),
}

if __name__ == "__main__":
    options = arguments(__doc__, parts=",".join(PARTS))
    with threadpool_limits(1):
        for part in options.parts.split(","):
            PARTS[part](options.data)
