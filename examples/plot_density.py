"""
Anomalies, samples and imputation
=================================

One density, fitted to every digit but 4, does three jobs. It finds the unseen 4s, whose
parts do not fit together, it draws new images, and it fills in missing pixels.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sksrt import SRTDensity

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)
density = SRTDensity(random_state=0, n_jobs=-1).fit(X[y != 4])

scores, is_new = density.coherence(X_test), y_test == 4
holed = X_test[~is_new][:10].copy()
holed[:, 3:6, 2:7] = np.nan

figure, axes = plt.subplot_mosaic(
    "HS;HM;HI", figsize=(10, 3.4), width_ratios=[1, 2], layout="constrained"
)
axes["H"].hist([scores[~is_new], scores[is_new]], 15, density=True, label=["seen digits", "4"])
axes["H"].set(xlabel="coherence (nats)", title=f"ROC AUC {roc_auc_score(is_new, -scores):.2f}")
axes["H"].legend()
rows = {"Samples": density.sample(10), "Missing pixels": holed, "Imputed": density.impute(holed)}
for title, images in rows.items():
    axes[title[0]].imshow(np.hstack(images), "gray", vmin=0, vmax=16)
    axes[title[0]].set(title=title, xticks=[], yticks=[], facecolor="lightblue")
plt.show()
