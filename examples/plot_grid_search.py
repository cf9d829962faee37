"""
Choose the grammar's size
=========================

``n_states`` is the most prototypes that any region may have. One state is a single blurred
template for each class. Accuracy rises with more, and levels off. Naming the strategy and the
terminals skips the choice among them, which makes a search quicker.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, KFold

from sksrt import SRTClassifier
from sksrt.growth import Parts

X, y = load_digits(return_X_y=True)
sizes, folds = [1, 4, 16, 64, 128, 256], KFold(3, shuffle=True, random_state=0)
classifier = SRTClassifier(init=Parts(), emission="contrast", random_state=0, n_jobs=-1)
search = GridSearchCV(classifier, {"n_states": sizes}, cv=folds)
search.fit(X[:900], y[:900])
print(search.best_params_)

scores = search.cv_results_
plt.errorbar(sizes, scores["mean_test_score"], scores["std_test_score"], marker="o")
plt.gca().set(xscale="log", xlabel="n_states", ylabel="cross-validated accuracy")
plt.xticks(sizes, map(str, sizes))
plt.minorticks_off()
plt.show()
