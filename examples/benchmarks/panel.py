"""Test error on twelve few-label tasks, beside a CNN, HOG, local binary patterns and DINOv2.

The peers take long. With --keep FOLDER their results are stored there, and read back next time.
"""

import joblib
import numpy as np
from classifier_peers import PEERS
from common import arguments, timed
from tasks import IN_PLACE, MOVED, load_task

from sksrt import SRTClassifier

options = arguments(
    __doc__, tasks=",".join(IN_PLACE + MOVED), models=",".join(["sksrt", *PEERS]), seeds=3, keep=""
)
TRAINED_HERE = "CNN", "HOG", "LBP"


def measure(name, task, seed):
    X, y, X_test, y_test = load_task(options.data, task, seed)
    model = PEERS[name](seed) if name in PEERS else SRTClassifier(random_state=seed)
    predicted, seconds = timed(lambda: model.fit(X, y).predict(X_test))
    found = {"error": 100 * np.mean(predicted != y_test), "seconds": seconds}
    if name == "sksrt":
        found["confidence"] = 100 * model.predict_proba(X_test).max(1).mean()
    return found


def mean_results(name, task):
    run = joblib.Memory(options.keep, verbose=0).cache(measure) if options.keep else measure
    runs = [(run if name in PEERS else measure)(name, task, seed) for seed in range(options.seeds)]
    return {key: np.mean([found[key] for found in runs]) for key in runs[0]}


if "sksrt" in options.models:  # so that no task's time includes compilation
    for task in "cluttered", "chest":
        measure("sksrt", task, 0)

ratios = {}
for task in options.tasks.split(","):
    results = {name: mean_results(name, task) for name in options.models.split(",")}
    line = [f"{name} {r['error']:5.1f}% {r['seconds']:5.1f} s" for name, r in results.items()]
    if ours := results.get("sksrt"):
        line.append(f"confidence less accuracy {ours['confidence'] + ours['error'] - 100:+.1f}")
        if rivals := [results[name]["error"] for name in TRAINED_HERE if name in results]:
            ratios[task] = ours["error"] / min(rivals)
            line.append(f"over the best peer {ratios[task]:.2f}")
    print(f"{task:10}", *line, sep=" | ", flush=True)
if in_place := [ratios[task] for task in IN_PLACE if task in ratios]:
    print(
        f"Geometric mean over {len(in_place)} tasks in place: {np.exp(np.log(in_place).mean()):.3f}"
    )
