"""Jobs that every release can do, on the arrays that estimator_speed.earlier saves."""

import pickle
import sys

import numpy as np
from common import timed

from sksrt import SRTClassifier, SRTDensity


def megabytes(model):
    return len(pickle.dumps(model)) / 1e6


inputs = np.load(sys.argv[1])
digits, one = SRTClassifier(random_state=0).fit(inputs["X"], inputs["y"]), inputs["one"]
print(f"  One MNIST image: {timed(digits.predict, one, repeats=30)[1] * 1e3:.1f} ms")

drawn, labels, model = inputs["drawn"], np.arange(60), SRTClassifier(random_state=0)
fitting = timed(model.fit, np.concatenate(drawn[:, :5]), labels.repeat(5), repeats=2)[1]
accuracy, predicting = timed(model.score, np.concatenate(drawn[:, 5:]), labels.repeat(15))
print(
    f"  60 characters: fit {fitting:.1f} s, 900 predictions {predicting:.2f} s, "
    f"error {1 - accuracy:.1%}, saved {megabytes(model):.1f} MB"
)

SRTDensity().fit(inputs["solar"][:4, :16, :16])  # compiles
density, fitting = timed(SRTDensity(random_state=0).fit, inputs["solar"])
print(f"  A density of 50 solar cells: fit {fitting:.1f} s, saved {megabytes(density):.1f} MB")
