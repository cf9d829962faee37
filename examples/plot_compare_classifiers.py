"""
Compare with scikit-learn's classifiers
=======================================

Cross-validated error on the 8×8 digits, as the number of labelled images grows. The grammars gain
most where labels are fewest.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from sksrt import SRTClassifier

X, y = load_digits(return_X_y=True)
per_class = [3, 10, 30, 100]
classifiers = [
    SRTClassifier(random_state=0, n_jobs=-1),
    SVC(),
    KNeighborsClassifier(1),
    RandomForestClassifier(random_state=0),
    LogisticRegression(max_iter=1000),
]
for classifier in classifiers:
    splits = [StratifiedShuffleSplit(3, train_size=10 * n, random_state=0) for n in per_class]
    errors = [100 * (1 - cross_val_score(classifier, X, y, cv=cv).mean()) for cv in splits]
    plt.semilogx(per_class, errors, "o-", label=type(classifier).__name__)
plt.gca().set(xlabel="training images a class", ylabel="error (%)", ylim=0)
plt.xticks(per_class, map(str, per_class))
plt.minorticks_off()
plt.legend()
plt.show()
