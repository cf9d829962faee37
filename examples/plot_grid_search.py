"""
Choose the grammar's size
=========================

``n_states`` is the most prototypes that any region may have. One state is a single blurred
template for each class. Accuracy rises with more, and levels off.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, KFold

from sksrt import SRTClassifier

X, y = load_digits(return_X_y=True)
sizes, folds = [1, 4, 16, 64, 128, 256], KFold(3, shuffle=True, random_state=0)
search = GridSearchCV(SRTClassifier(random_state=0, n_jobs=-1), {"n_states": sizes}, cv=folds)
search.fit(X[:900], y[:900])
print(search.best_params_)

scores = search.cv_results_
plt.errorbar(sizes, scores["mean_test_score"], scores["std_test_score"], marker="o")
plt.gca().set(xscale="log", xlabel="n_states", ylabel="cross-validated accuracy")
plt.xticks(sizes, map(str, sizes))
plt.minorticks_off()
plt.show()
