"""Write the saved models of today's format. Run it once when the format number rises."""

from pathlib import Path

import joblib
from sklearn.datasets import load_digits

from sksrt import Grammar, QuadtreeARSegmenter, SRTClassifier, SRTDensity, SRTOutlierDetector
from sksrt._state import FORMAT
from sksrt.datasets import make_noisy_digits
from sksrt.growth import Blend, Parts, Texture


def outputs(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.score_samples(X)


def fitted_models():
    """Return a small (model, images) pair for each kind of grammar and terminal."""
    digits, (printed, labels) = load_digits(), make_noisy_digits(10, 0.1, 0)
    X, y = digits.images[digits.target < 2][:20], digits.target[digits.target < 2][:20]
    flag = {"S -> A / B": 1, "A -> 0": 0.6, "A -> 1": 0.4, "B -> 0": 0.3, "B -> 1": 0.7}
    written = Grammar.from_rules(
        flag, patches="AB", sizes={"A": ({2: 1, 3: 2}, None)}, fixed=["B -> 1"]
    )
    in_place, moving = Parts(0.3, "fixed", 0), Parts(0.3, "anywhere", 45)
    planes = Blend([moving, in_place, Texture(True), Texture(False), Texture(True)], [1] * 5)
    terminals = "contrast", "tones", "surface", "reflectance", "grain"
    cases = {
        "blended classifier": (SRTClassifier(2, init=planes, emission=terminals), X[:6], y[:6]),
        "learned classifier": (
            SRTClassifier(init=Parts(0, "fixed", 0), emission="learned"),
            X[:6],
            y[:6],
        ),
        "detector": (SRTOutlierDetector(), X[:3], None),
        "parts classifier": (SRTClassifier(2, init=in_place, emission="edges"), X, y),
        "stencil classifier": (SRTClassifier(), printed[:20], labels[:20]),
        "grey density": (SRTDensity(2), X[:, 2:6, 2:6], None),
        "dense density": (SRTDensity(2, init="random", tol=0.1), X[:, 3:6, 3:6] / 16, None),
        "hand-written density": (SRTDensity(init=written), printed[:20], None),
        "segmenter": (QuadtreeARSegmenter(4, n_textures=2), X, None),
    }
    return {
        name: (model.set_params(random_state=0).fit(X, y), X[:4])
        for name, (model, X, y) in cases.items()
    }


if __name__ == "__main__":
    saved = {name: (model, X, outputs(model, X)) for name, (model, X) in fitted_models().items()}
    joblib.dump(saved, Path(__file__).with_name(f"format_{FORMAT}.joblib"), compress=9)
