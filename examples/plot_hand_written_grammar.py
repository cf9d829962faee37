"""
Write a grammar by hand
=======================

A house is a roof above a wall with a door in it. The grammar knows that layout but is vague about
the colours, which EM learns while one production is held fixed. The parse then finds the parts of
a noisy house.
"""

import matplotlib.pyplot as plt

from sksrt import Grammar, SRTDensity
from sksrt.plotting import EMCurveDisplay, ParseDisplay


def houses(purity):
    productions = {"House -> Roof / Front": 1, "Front -> Wall | Rest": 1, "Rest -> Door | Wall": 1}
    colours = {"Roof": 0, "Door": 1, "Wall": 2}
    for state, own in colours.items():
        productions |= {
            f"{state} -> {u}": purity if u == own else (1 - purity) / 2 for u in range(3)
        }
    sizes = {"Roof": ({3: 1, 4: 2, 5: 1}, None), "Door": (None, {3: 1, 4: 1})}
    return Grammar.from_rules(
        productions, patches=colours, sizes=sizes, fixed=["House -> Roof / Front"]
    )


images = houses(0.75).sample((12, 16), n_samples=100, random_state=0)
density = SRTDensity(init=houses(0.34), tol=1e-6).fit(images)
print(f"Roof -> 0 has probability {density.grammar_.productions()['Roof -> 0']:.2f}")

figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
ParseDisplay.from_estimator(density, images[0], ax=axes[0], max_depth=3)
ParseDisplay.from_estimator(density, images[0], ax=axes[1], kind="tree")
EMCurveDisplay.from_estimator(density, ax=axes[2])
plt.show()
