"""Time and peak memory of every public method of the segmenter, from 8×8 to 8192×8192."""

import resource
import sys
import tempfile
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from common import arguments, timed
from skimage import data
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from sksrt import QuadtreeARSegmenter

BATCHES = (1, 8), (10_000, 8), (1000, 28), (1, 112), (100, 112), (1, 512), (1, 4096)


def photographs(n_images, side):
    """Cut crops from a photograph, mirrored outwards as far as need be."""
    whole = np.pad(data.camera(), (0, max(side - 512, 0)), "symmetric")
    corners = np.random.default_rng(0).integers(len(whole) - side + 1, size=(n_images, 2))
    return np.array([whole[y : y + side, x : x + side] for y, x in corners])


def report(name, n_pixels, function, *args):
    """Time a call with its allocations traced; a quick one is timed again without."""
    tracemalloc.start()
    seconds = timed(function, *args)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if seconds < 2:
        seconds = timed(function, *args, repeats=5 if seconds < 0.1 else 1)[1]
    speed = f"{seconds * 1e3:10.2f} ms {seconds / n_pixels * 1e9:10.1f} ns a pixel"
    print(f"  {name:22}{speed} {peak / 1e6:8.1f} MB", flush=True)


def calls(X):
    """Yield (name, pixels, method, argument) for every method."""
    fitted, image = QuadtreeARSegmenter(n_textures=3, random_state=0).fit(X), X[0]
    plain = QuadtreeARSegmenter(random_state=0).fit(X)
    yield "fit", X.size, clone(plain).fit, X
    yield "fit, 3 textures", X.size, clone(fitted).fit, X
    for output in "depth", "labels", "features":
        yield f"transform, {output}", X.size, plain.set_params(output=output).transform, X
    yield "transform, textures", X.size, fitted.set_params(output="textures").transform, X
    yield "score_samples", X.size, plain.score_samples, X
    yield "sample", X.size, plain.sample, len(X)
    if len(X) == 1:
        damaged = image.astype(float)
        for y, x in np.random.default_rng(0).integers(len(image) - 4, size=(20, 2)):
            damaged[y : y + 1 + len(image) // 64, x : x + 1 + len(image) // 64] = np.nan
        yield "segment", X.size, plain.segment, image
        yield "code_length", X.size, plain.code_length, image
        yield "inpaint, 20 holes", X.size, plain.inpaint, damaged


def methods():
    for *_, function, argument in calls(photographs(1, 64)):
        function(argument)  # compiles
    for n_images, side in BATCHES:
        print(f"{n_images} of {side}×{side}")
        for call in calls(photographs(n_images, side)):
            report(*call)


def batches():
    for n_images in 1000, 10_000:
        print(f"{n_images} of 64×64, memory-mapped")
        with tempfile.TemporaryFile() as file:
            X = np.memmap(file, np.uint8, "w+", shape=(n_images, 64, 64))
            X[:] = photographs(n_images, 64)
            segmenter = QuadtreeARSegmenter(output="features").fit(X)
            for method in "fit", "score_samples", "transform":
                report(method, X.size, getattr(segmenter, method), X)


def jobs():
    many, large = photographs(5000, 64), photographs(1, 4096)[0]
    segmenter = QuadtreeARSegmenter().fit(many)
    for method, X in (
        ("fit", many),
        ("score_samples", many),
        ("transform", many),
        ("segment", large),
    ):
        one, two = (
            timed(getattr(segmenter.set_params(n_jobs=n_jobs), method), X, repeats=3)[1]
            for n_jobs in (1, 2)
        )
        print(f"{method:14} {X.shape}: {one:.2f} s, and {one / two:.2f} times as fast on 2 jobs")


def segment_in_fresh_process(side, n_neighbors):
    segmenter = QuadtreeARSegmenter(n_neighbors).fit([data.camera()])
    segmenter.segment(data.camera())
    image = photographs(1, side)[0]
    seconds = min(timed(segmenter.segment, image)[1] for _ in range(3))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def large():
    for side, n_neighbors in (512, 4), (2048, 4), (8192, 4), (8192, 12):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, peak = pool.submit(segment_in_fresh_process, side, n_neighbors).result()
        print(f"segment {side}×{side}, {n_neighbors} neighbours: {seconds:.3f} s, ", end="")
        print(f"{seconds / side**2 * 1e9:.1f} ns a pixel; the process peaks at {peak / 1e6:.0f} MB")


# "large" goes first, because a new process starts from its parent's peak memory on Linux.
PARTS = {"large": large, "methods": methods, "batches": batches, "jobs": jobs}


def main(parts=tuple(PARTS)):
    with threadpool_limits(1):
        for part in parts:
            PARTS[part]()


if __name__ == "__main__":
    main(arguments(__doc__, parts=",".join(PARTS)).parts.split(","))
