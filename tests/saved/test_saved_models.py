import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest

from sksrt import _state

from .make import fitted_models, outputs


@pytest.fixture(scope="module")
def models():
    return fitted_models()


@pytest.mark.parametrize("version", range(1, _state.FORMAT + 1))
def test_every_format_opens_whole(version):
    for name, (model, X, expected) in joblib.load(
        Path(__file__).with_name(f"format_{version}.joblib")
    ).items():
        np.testing.assert_allclose(outputs(model, X), expected, 1e-9, err_msg=name)
        if hasattr(model, "partial_fit"):
            assert len(model.parse(X)) == len(X)
            model.partial_fit(X, [0, 1, 0, 1])
            assert np.isfinite(outputs(model, X)).all()
        else:
            assert model.set_params(output="textures").transform(X).shape == (len(X), X[0].size)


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
