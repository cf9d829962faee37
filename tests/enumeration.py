"""The oracle: every parse of a tiny image, listed one by one with no chart."""

import itertools
from collections import Counter
from functools import cache

import numpy as np
from scipy.stats import norm

from sksrt.emissions.gaussian import Gaussian
from sksrt.structure.blocks import PATCH, PIXEL


def all_images(shape, n_values=2):
    return np.array(list(itertools.product(range(n_values), repeat=np.prod(shape)))).reshape(
        -1, *shape
    )


def random_probabilities(n_states, n_symbols, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet(np.ones(2 * n_states**2 + n_symbols), n_states)
    rules = rows[:, n_symbols:].reshape(n_states, 2, n_states, n_states)
    return rng.dirichlet(np.ones(n_states)), rules, rows[:, :n_symbols]


def pixel_probability(alphabet, emission, pixel):
    probability = 1.0
    for channel, value in enumerate(np.atleast_1d(pixel)):
        if np.isnan(value):
            continue
        if isinstance(alphabet, Gaussian):
            _, mean, square = emission.reshape(3, -1)[:, channel]
            centre, scale = alphabet.centre[channel], alphabet.scale[channel]
            bell = norm(centre + scale * mean, scale * np.sqrt(square - mean**2))
            total = bell.pdf(np.arange(-999, 999)).sum() if alphabet.step else 1
            probability *= bell.pdf(value) / total
        else:
            code = list(alphabet.values).index(value)
            bins = emission.reshape(alphabet.n_channels, -1)[channel]
            probability *= bins[alphabet.bins[code]] * alphabet.within_bin[code]
    return probability


def all_parses(grammar, image):
    """Return (probability, nodes) for each parse. A node is (state, box, rule or None)."""
    structure, rules = grammar.structure, grammar.rules.ravel()
    blocks = np.repeat(structure.blocks, structure.blocks["n_states"])
    table = structure.rule_table()

    @cache
    def preference(state, box):
        weight = 1.0
        for axis in 0, 1:
            extent, start, stop = structure.extents[blocks[state]["extents"][axis]], *box[axis::2]
            for name, value in ("start", start), ("stop", stop), ("size", stop - start):
                if not extent[f"min_{name}"] <= value <= extent[f"max_{name}"]:
                    return 0.0
            if extent["preference"] >= 0:
                weight *= structure.preferences[
                    extent["preference"] + stop - start - extent["min_size"]
                ]
        return weight

    @cache
    def parses(state, box):
        weight, (top, left, bottom, right) = preference(state, box), box
        if weight == 0:
            return []
        found, kind = [], blocks[state]["terminal"]
        pixels = [image[y, x] for y in range(top, bottom) for x in range(left, right)]
        if kind == PATCH or (kind == PIXEL and len(pixels) == 1):
            emission = grammar.emissions[structure.emission_of[state]]
            emitted = np.prod([pixel_probability(grammar.alphabet, emission, p) for p in pixels])
            found.append((weight * grammar.stop[state] * emitted, [(state, box, None)]))
        for rule in np.flatnonzero((table[:, 0] == state) & (rules > 0)):
            _, axis, first, second = table[rule]
            for cut in range(box[axis], box[axis + 2] + 1):
                a, b = list(box), list(box)
                a[axis + 2] = b[axis] = cut
                if preference(first, tuple(a)) and preference(second, tuple(b)):
                    for (p, s), (q, t) in itertools.product(
                        parses(first, tuple(a)), parses(second, tuple(b))
                    ):
                        found.append((weight * rules[rule] * p * q, [(state, box, rule), *s, *t]))
        return found

    whole = (0, 0, *image.shape[:2])
    return [
        (grammar.root[state] * probability, nodes)
        for state in np.flatnonzero(grammar.root)
        for probability, nodes in parses(state, whole)
    ]


def assert_matches_enumeration(grammar, image):
    parses = all_parses(grammar, image)
    total = sum(probability for probability, _ in parses)
    np.testing.assert_allclose(
        grammar.log_likelihood([image], normalize=False), np.log(total), 1e-11
    )

    root, stop = np.zeros((2, grammar.n_states))
    rules, terminals = np.zeros(grammar.rules.size), np.zeros(grammar.emissions.shape)
    statistics = grammar.alphabet.statistics(np.atleast_3d(image)[None] * 1.0)[0]
    best = Counter()
    for probability, nodes in parses:
        root[nodes[0][0]] += probability / total
        for state, (top, left, bottom, right), rule in nodes:
            if rule is None:
                stop[state] += probability / total
                seen = statistics[top:bottom, left:right].sum((0, 1))
                terminals[grammar.structure.emission_of[state]] += seen * probability / total
            else:
                rules[rule] += probability / total
        visible = frozenset((s, box) for s, box, _ in nodes if box[0] < box[2] and box[1] < box[3])
        best[visible] = max(best[visible], probability)
    counts = grammar.expected_counts([image])
    found = counts.root, counts.stop, counts.rules.ravel(), counts.terminals
    for actual, expected in zip(found, (root, stop, rules, terminals), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-10)

    tree = grammar.parse(image, normalize=False)
    nodes = frozenset(zip(tree.states.tolist(), map(tuple, tree.boxes.tolist()), strict=True))
    np.testing.assert_allclose(
        [np.exp(tree.log_probability), best[nodes]], max(best.values()), 1e-10
    )
