import pickle
import pickletools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data
from sklearn.utils import estimator_checks

from sksrt import QuadtreeARSegmenter, _state

OUTPUTS = [
    QuadtreeARSegmenter(output="depth"),
    QuadtreeARSegmenter(output="labels", min_block_size=1),
    QuadtreeARSegmenter(output="textures", n_textures=2, random_state=0),
    QuadtreeARSegmenter(output="features", n_textures=2, random_state=0),
]


@pytest.fixture(scope="module")
def patches():
    return data.camera().reshape(16, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32)[::4]


@estimator_checks.parametrize_with_checks(
    [QuadtreeARSegmenter(), QuadtreeARSegmenter(2, output="features", min_block_size=1)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("estimator", OUTPUTS, ids=lambda each: each.output)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_feature_names_and_set_output(estimator, check):
    getattr(estimator_checks, check)("QuadtreeARSegmenter", estimator)


def test_outputs_describe_the_segmented_tree(patches):
    segmenter = QuadtreeARSegmenter(4).fit(patches)
    tree = segmenter.segment(patches[22])
    assert tree.n_leaves > 4
    for name in "depth", "labels":
        rows = segmenter.set_params(output=name).transform(patches)
        assert_array_equal(rows[22], getattr(tree, name).ravel())
    row = segmenter.set_params(output="features").set_output(transform="pandas").transform(patches)
    row = row.iloc[22]
    assert_allclose(row["log_evidence_per_pixel"], tree.log_evidence / 1024)
    assert_allclose(row["area_at_depth_2"], np.mean(tree.depth == 2))
    assert_allclose(row["mean_theta_c0_c0y-1x0"], tree.theta[tree.labels, 1].mean())
    assert_allclose(row["std_log_tau_c0"], np.log(tree.tau[tree.labels]).std())


def read_only(image):
    return np.broadcast_to(image, image.shape)


FORMS = {
    "int64": lambda image: image.astype(np.int64),
    "uint16": lambda image: image.astype(np.uint16) * 257,
    "shifted": lambda image: image.astype(np.uint16) << 4,
    "signed": lambda image: image.astype(np.int16) - 2000,
    "big-endian": lambda image: image.astype(">u2"),
    "float": lambda image: image.astype(float),
    "unit": lambda image: image / 255,
    "unit float32": lambda image: image / np.float32(255),
    "standardised": lambda image: (image - image.mean()) / image.std(),
    "far from zero": lambda image: image + 1e9,
    "tiny": lambda image: image * 1e-20,
    "inverted": lambda image: 255 - image,
    "fortran": np.asfortranarray,
    "strided": lambda image: image.repeat(2, 1)[:, ::2],
    "read-only": read_only,
    "pillow": Image.fromarray,
    "one channel": lambda image: image[..., None],
    "nested lists": np.ndarray.tolist,
}


@pytest.fixture(scope="module")
def expected(photograph):
    return QuadtreeARSegmenter(n_textures=2).fit([photograph]).segment(photograph)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gives_the_same_tree(photograph, expected, form):
    image = FORMS[form](photograph)
    found = QuadtreeARSegmenter(n_textures=2).fit([image]).segment(image)
    assert_array_equal(found.labels, expected.labels)
    assert np.mean(found.textures == expected.textures) > 0.99


def test_bool_is_like_black_and_white():
    horse = data.horse()[::3, ::3]
    one, other = (QuadtreeARSegmenter().fit_transform([x]) for x in (horse, horse * np.uint8(255)))
    assert len(np.unique(one)) > 2
    assert_array_equal(one, other)


def test_repeated_and_opaque_channels(photograph):
    image = Image.fromarray(photograph).convert("RGBA")
    segmenter = QuadtreeARSegmenter(random_state=0).fit([image])
    tree = segmenter.segment(image)
    assert tree.tau.shape == (tree.n_leaves, 4)
    assert segmenter.sample(2).shape == (2, 96, 128, 4)
    grey = QuadtreeARSegmenter().fit([photograph])
    assert np.mean(tree.depth == grey.segment(photograph).depth) > 0.95
    assert_allclose(segmenter.code_length(image), grey.code_length(photograph), rtol=0.005)


def test_flat_rows_and_frames(patches):
    oblong = patches[:, :20]
    expected, flat = QuadtreeARSegmenter(4).fit_transform(oblong), oblong.reshape(len(oblong), -1)
    for X in flat, pd.DataFrame(flat):
        assert_array_equal(QuadtreeARSegmenter(4, image_shape=(20, 32)).fit_transform(X), expected)


@pytest.mark.parametrize(("fitted_on", "given"), [(1, 255), (255, 1)])
@pytest.mark.parametrize("method", ["segment", "inpaint", "transform", "score_samples"])
def test_another_scale_is_refused(photograph, fitted_on, given, method):
    segmenter, image = QuadtreeARSegmenter(2).fit([photograph / fitted_on]), photograph / given
    with pytest.raises(ValueError, match="same scale"):
        getattr(segmenter, method)(image if method in ("segment", "inpaint") else [image])


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((8, 8, 3)), "3 channel"),
        (np.zeros(64), "one image"),
        (np.full((8, 8), np.inf), "infinity"),
        (np.zeros((3, 32, 32)), "Channels go on the last axis"),
        (np.broadcast_to(np.uint8(0), (40_000, 40_000)), "past the limit"),
    ],
)
def test_bad_images_are_refused(segmenter, image, message):
    with pytest.raises(ValueError, match=message):
        segmenter.segment(image)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_neighbors", 25),
        ("min_block_size", 3),
        ("n_textures", 0),
        ("n_textures", "many"),
        ("output", "tree"),
        ("output", "textures"),
        ("split_prob", 1.5),
        ("split_prob", "often"),
        ("split_prob", np.nan),
        ("noise_prior", (1, 0)),
        ("coef_prior", 1),
        ("coef_prior", ([0, 0], 1)),
        ("coef_prior", (0, -1)),
    ],
)
def test_a_bad_parameter_is_named_and_the_old_fit_kept(segmenter, photograph, name, value):
    changed = deepcopy(segmenter).set_params(**{name: value})
    with pytest.raises(ValueError, match=name):
        changed.fit([photograph])
    assert changed.image_shape_ == segmenter.image_shape_
    assert changed.code_length(photograph[:9]) == segmenter.code_length(photograph[:9])


@pytest.fixture
def backend(request):
    if request.param != "dask":
        yield request.param
        return
    distributed = pytest.importorskip("dask.distributed")
    where = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        distributed.Client(cluster),
    ):
        yield "dask"


def results_with(n_jobs, patches):
    large = np.tile(data.camera(), (2, 2))[:600, :800]
    damaged = np.where(np.eye(40, 300, 240), np.nan, large[:40, :300])
    model = QuadtreeARSegmenter(4, n_textures=2, output="features", random_state=0)
    tree = model.set_params(n_jobs=n_jobs).fit(patches).segment(large)
    many = np.tile(patches, (3, 1, 1))
    batch = model.transform(many), model.score_samples(many)
    return *batch, tree.theta, tree.labels, tree.texture_proba, model.inpaint(damaged)


@pytest.fixture(scope="module")
def serial_results(patches):
    return results_with(1, patches)


@pytest.mark.parametrize("backend", ["threading", "loky", "dask"], indirect=True)
def test_workers_change_no_bit(patches, serial_results, backend):
    with joblib.parallel_config(backend=backend):
        for found, expected in zip(results_with(2, patches), serial_results, strict=True):
            assert_array_equal(found, expected)


def test_threads_may_share_a_model(segmenter, patches):
    with ThreadPoolExecutor(4) as pool:
        lengths = list(pool.map(segmenter.code_length, patches))
    assert lengths == [segmenter.code_length(patch) for patch in patches]


def test_working_memory_is_flat_in_the_images(patches, tmp_path):
    peaks = []
    for copies in 20, 100:
        np.save(tmp_path / f"{copies}.npy", np.tile(patches, (copies, 1, 1)))
        images = np.load(tmp_path / f"{copies}.npy", mmap_mode="r")
        segmenter = QuadtreeARSegmenter(2).fit(patches)
        tracemalloc.start()
        segmenter.fit(images).score_samples(images)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_saved_state_is_plain_and_versioned(photograph, tmp_path, monkeypatch):
    segmenter = QuadtreeARSegmenter(n_textures=2, output="features").fit([photograph])
    joblib.dump(segmenter, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.transform([photograph]), segmenter.transform([photograph]))

    saved = pickle.dumps((segmenter, segmenter.segment(photograph)))
    names = {text for _, text, _ in pickletools.genops(saved) if str(text).startswith("sksrt")}
    assert names == {"sksrt", "sksrt_format"}
    monkeypatch.setattr(_state, "FORMAT", 0)
    with pytest.raises(ValueError, match="newer sksrt"):
        pickle.loads(saved)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_saved_in_the_first_format_still_gives_its_features(photograph):
    segmenter, features = joblib.load(Path(__file__).with_name("saved_segmenter.joblib"))
    found = pickle.loads(pickle.dumps(segmenter)).transform([photograph])
    assert_allclose(found[:, :-2], features[:, :-2], rtol=1e-6)
    assert_allclose(found[:, -2:], features[:, -2:], atol=0.02)  # its borders were in steps of 4
    assert segmenter.n_textures_ == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_every_kind_saved_in_the_first_format_opens_whole():
    saved = joblib.load(Path(__file__).with_name("format_1_segmenters.joblib"))
    for name, case in pickle.loads(pickle.dumps(saved["fitted"])).items():
        segmenter, image, old = case["segmenter"], case["image"], case["tree"]
        assert_allclose(segmenter.score_samples([image]), case["scores"], 1e-9, err_msg=name)
        assert_allclose(segmenter.sample(), case["sample"], 1e-6, err_msg=name)
        tree = segmenter.segment(image)
        assert_array_equal(tree.labels, old.labels)
        assert old.texture_proba is None and old.regions.min() == 1
        assert old.textures is None or np.mean(tree.textures == old.textures) > 0.9
        assert segmenter.code_length(image) < 1.03 * case["bits"], name
        assert not np.isnan(segmenter.inpaint(image, np.eye(*image.shape[:2]))).any()
    assert saved["unfitted"].fit([image]).n_textures_ == 2


def test_verbose_shows_progress(patches, capsys):
    QuadtreeARSegmenter(2).fit_transform(patches)
    assert capsys.readouterr().err == ""
    QuadtreeARSegmenter(2, verbose=1).fit_transform(patches)
    shown = capsys.readouterr().err
    assert "Fitting" in shown
    assert "Segmenting" in shown
