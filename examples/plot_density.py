"""
Anomalies, samples and imputation
=================================

One density, fitted to the digits 0 to 8, does three jobs. It gives the unseen 9s a low
probability, it draws new images, and it fills in missing pixels.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sksrt import SRTDensity

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)
density = SRTDensity(random_state=0, n_jobs=-1).fit(X[y != 9])

scores, is_nine = density.score_samples(X_test), y_test == 9
holed = X_test[~is_nine][:10].copy()
holed[:, 3:6, 2:7] = np.nan

figure, axes = plt.subplot_mosaic("HS;HM;HI", figsize=(10, 3.4), width_ratios=[1, 2], layout="constrained")
axes["H"].hist([scores[~is_nine], scores[is_nine]], 15, density=True, label=["0 to 8", "9"])
axes["H"].set(xlabel="log probability", title=f"ROC AUC {roc_auc_score(is_nine, -scores):.2f}")
axes["H"].legend()
rows = {"Samples": density.sample(10), "Missing pixels": holed, "Imputed": density.impute(holed)}
for title, images in rows.items():
    axes[title[0]].imshow(np.hstack(images), "gray", vmin=0, vmax=16)
    axes[title[0]].set(title=title, xticks=[], yticks=[], facecolor="lightblue")
plt.show()
