import inspect
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest

import sksrt
from sksrt import _state

from .make import fitted_models, outputs


@pytest.fixture(scope="module")
def models():
    return fitted_models()


def test_todays_models_open_whole(models):
    for name, (model, X) in models.items():
        np.testing.assert_array_equal(outputs(saved_again(model), X), outputs(model, X), name)


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_opens_whole(version):
    for name, (model, X, expected) in joblib.load(
        Path(__file__).with_name(f"format_{version}.joblib")
    ).items():
        # Learned terminals work in float32, whose sums differ between processors.
        in_float32 = name in ("blended classifier", "learned classifier")
        tolerance = 1e-3 if in_float32 else 1e-9
        np.testing.assert_allclose(outputs(model, X), expected, tolerance, err_msg=name)
        if hasattr(model, "anomaly_map"):
            assert model.anomaly_map(X).shape == X.shape
            assert np.isfinite(model.anomaly_map(X)).all()
        elif hasattr(model, "partial_fit"):
            assert len(model.parse(X)) == len(X)
            model.partial_fit(X, [0, 1, 0, 1])
            assert np.isfinite(outputs(model, X)).all()
        else:
            assert model.set_params(output="textures").transform(X).shape == (len(X), X[0].size)


def saved_again(model):
    return pickle.loads(pickle.dumps(model))


KINDS = Path(__file__).with_name("format_1_kinds.joblib")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_every_kind_of_format_1_estimator_opens_is_saved_again_and_goes_on():
    for name, case in joblib.load(KINDS)["estimators"].items():
        for model in case["model"], saved_again(case["model"]):
            grammars = [g for g in getattr(model, "grammars_", None) or [model.grammar_] if g]
            images = case["X"].reshape(len(case["X"]), *model.image_shape_[:2], -1)
            found = [g.log_likelihood(images[..., : g.alphabet.n_channels]) for g in grammars]
            np.testing.assert_allclose(found, case["log_likelihoods"], 1e-9, err_msg=name)
            assert model.emission in ("auto", model.emission_) or model.init is model.init_
            if case["y"] is not None:
                np.testing.assert_array_equal(model.predict(case["X"]), case["predicted"], name)
            before = outputs(model, case["X"])
            after = outputs(model.partial_fit(case["X"], case["y"]), case["X"])
            assert np.isfinite(after).all() and not np.array_equal(before, after), name


def test_format_1_grammars_and_their_results_open():
    saved = saved_again(joblib.load(KINDS))
    for case in saved["grammars"].values():
        grammar, X = case["grammar"], case["X"]
        np.testing.assert_allclose(grammar.log_likelihood(X), case["log_likelihoods"], 1e-9)
        np.testing.assert_allclose(grammar.expected_counts(X).rules, case["counts"].rules, 1e-9)
        assert grammar.productions() == case["productions"]
        assert grammar.parse(X[0]).log_probability == pytest.approx(case["tree"].log_probability)
    assert saved["unfitted"].init.productions() == saved["grammars"]["written"]["productions"]


def test_the_public_classes_show_their_source():
    for name in set(sksrt.__all__) - {"growth", "restore"}:
        assert f"class {name}" in inspect.getsource(getattr(sksrt, name))


def test_a_saved_model_names_only_public_classes(models):
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Reader(io.BytesIO(pickle.dumps(models))).load()
    assert {module for module in named if not module.startswith("numpy")} == {"sksrt"}


def test_a_memory_mapped_model_gives_the_same_results(models, tmp_path):
    joblib.dump(models, tmp_path / "models")
    for name, (model, X) in joblib.load(tmp_path / "models", mmap_mode="r").items():
        np.testing.assert_array_equal(outputs(model, X), outputs(*models[name]))


def test_a_newer_format_is_refused(models, monkeypatch):
    for model in *(model for model, _ in models.values()), models["grey density"][0].grammar_:
        with monkeypatch.context() as patch:
            patch.setattr(_state, "FORMAT", _state.FORMAT + 1)
            saved = pickle.dumps(model)
        with pytest.raises(ValueError, match="newer sksrt"):
            pickle.loads(saved)
