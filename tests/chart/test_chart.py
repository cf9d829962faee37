"""The kernels against enumeration, NLTK and closed forms."""

import nltk
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import chisquare

from sksrt import Grammar, SRTDensity
from sksrt.emissions.categorical import Categorical
from sksrt.growth.alignment import Figure
from sksrt.growth.stencil import stencil_grammar

from ..enumeration import all_images, all_parses, assert_matches_enumeration, random_probabilities


def dense(n_states=2, n_symbols=2, seed=0):
    return Grammar.from_probabilities(*random_probabilities(n_states, n_symbols, seed))


def windowed():
    return Grammar.from_rules(
        {
            **{"S -> Sky / Land": 0.7, "S -> Sky | S": 0.3},
            **{"Land -> Rock | Land": 0.5, "Land -> Sky / Rock": 0.3, "Land -> 0": 0.2},
            **{"Sky -> 1": 0.8, "Sky -> 0": 0.2, "Rock -> 0": 0.6, "Rock -> 1": 0.4},
        },
        root={"S": 0.9, "Rock": 0.1},
        patches=["Sky", "Rock"],
        sizes={"Sky": ({1: 2.0, 3: 0.5}, None), "Land": (None, {1: 1.0, 2: 0.3, 3: 3.0})},
        windows={"Land": ((1, 2), None, None, (2, 3))},
    )


def stencil():
    figure = Figure(np.array([[0.9, 0.1], [0.3, 1.0]]), np.array([[0.8, 0.2], [0.1, 0.9]]))
    return stencil_grammar(figure, Categorical.of_symbols(np.arange(2)), (3, 3), None).grammar


def grown(images, **parameters):
    return SRTDensity(2, random_state=0, tol=1, **parameters).fit(images).grammar_


def parts():
    return grown(np.random.default_rng(0).integers(2, size=(30, 3, 3)))


three_by_three = pytest.mark.parametrize("make", [dense, windowed, stencil, parts])


@pytest.mark.parametrize(
    ("n_states", "shape"), [(1, (3, 3)), (2, (2, 2)), (2, (1, 4)), (5, (3, 1)), (3, (1, 1))]
)
def test_dense_grammar_matches_enumeration(n_states, shape):
    image = np.random.default_rng(1).integers(3, size=shape)
    assert_matches_enumeration(dense(n_states, 3), image)


@pytest.mark.parametrize("make", [windowed, stencil, parts])
@pytest.mark.parametrize("seed", range(3))
def test_sparse_grammar_matches_enumeration(make, seed):
    image = np.random.default_rng(seed).choice([0, 1, np.nan], (3, 3), p=[0.45, 0.45, 0.1])
    assert_matches_enumeration(make(), image)


@pytest.mark.parametrize("init", ["prototypes", "random"])
@pytest.mark.parametrize("emission", ["grey", "gaussian"])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_other_terminals_match_enumeration(init, emission, channels):
    images = np.random.default_rng(0).integers(200, size=(21, 2, 2, *channels)).astype(float)
    images[0].flat[1] = np.nan
    assert_matches_enumeration(grown(images[1:], init=init, emission=emission), images[0])


def test_one_row_matches_nltk():
    root, rules, terminals = random_probabilities(2, 3)
    rules[:, 1] += rules[:, 0]
    rules[:, 0] = 0
    lines = [f"S -> N{j} [{p:.17f}]" for j, p in enumerate(root)]
    lines += [f"N{j} -> N{k} N{m} [{p:.17f}]" for (j, k, m), p in np.ndenumerate(rules[:, 1])]
    lines += [f"N{j} -> '{u}' [{p:.17f}]" for (j, u), p in np.ndenumerate(terminals)]
    peer, row = nltk.PCFG.fromstring("\n".join(lines)), [2, 0, 1, 1]
    total = sum(tree.prob() for tree in nltk.InsideChartParser(peer).parse(list(map(str, row))))
    (best,) = nltk.ViterbiParser(peer).parse(list(map(str, row * 3)))

    grammar = Grammar.from_probabilities(root, rules, terminals)
    assert grammar.log_likelihood([[row]], normalize=False)[0] == pytest.approx(np.log(total))
    tree = grammar.parse([row * 3], normalize=False)
    assert tree.log_probability == pytest.approx(np.log(best.prob()))
    assert [f"N{state}" for state in tree.labels[0]] == [tag for _, tag in best.pos()]


@three_by_three
def test_probabilities_sum_to_one(make):
    assert logsumexp(make().log_likelihood(all_images((3, 3)))) == pytest.approx(0, abs=1e-12)


@three_by_three
def test_samples_follow_the_probabilities(make):
    grammar = make()
    expected = 6000 * np.exp(grammar.log_likelihood(all_images((3, 3))))
    codes = grammar.sample((3, 3), 6000, 0).reshape(-1, 9).astype(int) @ 2 ** np.arange(9)[::-1]
    # Pool images of similar probability, so that every group is large enough to test.
    group = np.argsort(np.argsort(expected)) // 32
    assert chisquare(np.bincount(group[codes]), np.bincount(group, expected)).pvalue > 1e-3


@three_by_three
def test_nan_is_summed_out_and_imputed(make):
    grammar, image = make(), np.array([[1, np.nan, 0], [0, 1, np.nan], [np.nan, 1, 1]])
    completions = np.tile(image, (8, 1, 1))
    completions[:, np.isnan(image)] = all_images((3,))
    scores = grammar.log_likelihood(completions)
    assert grammar.log_likelihood([image])[0] == pytest.approx(logsumexp(scores), abs=1e-12)
    mean = np.average(completions, 0, np.exp(scores))
    np.testing.assert_allclose(grammar.impute([image])[0], mean, atol=1e-12)


def test_counts_are_derivatives_for_wide_blocks():
    # Enough states and cells for full tiles of the matrix product, and for overhanging ones.
    root, rules, terminals = random_probabilities(11, 2)
    images = np.random.default_rng(0).integers(2, size=(9, 7, 6))
    weights = np.arange(9.0)
    counts = Grammar.from_probabilities(root, rules, terminals).expected_counts(images, weights)
    direction = np.random.default_rng(1).normal(size=rules.shape)
    up, down = (
        Grammar.from_probabilities(root, rules * np.exp(h * direction), terminals).log_likelihood(
            images, False
        )
        for h in (1e-6, -1e-6)
    )
    assert weights @ (up - down) / 2e-6 == pytest.approx(np.sum(counts.rules * direction), 1e-5)


def test_sharp_emissions_neither_overflow_nor_underflow():
    # With one state, every tree emits alike, so the normalised model has independent pixels.
    grammar = Grammar.from_probabilities([1], np.full((1, 2, 1, 1), 0.25), [[0.5, 1e-200]])
    image = np.random.default_rng(0).integers(2, size=(28, 28))
    assert grammar.log_likelihood([image])[0] == pytest.approx(image.sum() * np.log(2e-200))


@pytest.mark.parametrize("rare", [1e-12, 1e-250])
def test_a_state_far_below_the_best_is_not_lost(rare):
    # The root can only reach state 0, though state 1 explains the image far better.
    rules = np.zeros((2, 2, 2, 2))
    rules[0, :, 0, 0] = rules[1, :, 1, 1] = 0.25
    grammar = Grammar.from_probabilities([1, 0], rules, [[0.5, rare / 2], [0, 0.5]])
    images = np.stack([np.ones((6, 6)), np.zeros((6, 6))])
    np.testing.assert_allclose(grammar.log_likelihood(images), [36 * np.log(rare), 0], atol=1e-8)
    np.testing.assert_allclose(grammar.expected_counts(images).terminals, [[36, 36], [0, 0]], 1e-9)
    assert not grammar.parse(images[0]).states.any()
    images[0, 0, 0] = np.nan
    assert grammar.impute(images)[0, 0, 0] == pytest.approx(0, abs=1e-9)


def test_an_impossible_image_has_probability_zero():
    grammar = Grammar.from_rules({"S -> A / B": 1, "A -> 0": 1, "B -> 1": 1}, patches="AB")
    good, bad = [[0, 0], [1, 1]], [[0, 1], [1, 1]]
    assert not any(probability for probability, _ in all_parses(grammar, np.array(bad)))
    np.testing.assert_array_equal(grammar.log_likelihood([good, bad]), [0, -np.inf])
    for call in grammar.expected_counts, grammar.impute, lambda images: grammar.parse(images[0]):
        with pytest.raises(ValueError, match="cannot produce"):
            call([bad])
    for call in lambda: grammar.log_likelihood([[[0, 1]]]), lambda: grammar.sample((1, 2)):
        with pytest.raises(ValueError, match=r"any image of shape \(1, 2\)"):
            call()


@pytest.mark.parametrize("shape", [(200, 200), (1, 5000)])
def test_a_huge_chart_is_refused(shape):
    with pytest.raises(ValueError, match=r"GiB.*smaller images"):
        dense().log_likelihood(np.zeros((1, *shape)))


def test_results_do_not_depend_on_batch_or_jobs():
    grammar, images = dense(4), np.random.default_rng(0).integers(2, size=(50, 4, 5))
    scores = grammar.log_likelihood(images)
    np.testing.assert_array_equal(grammar.log_likelihood(images[7:8]), scores[7:8])
    np.testing.assert_array_equal(grammar.log_likelihood(images, n_jobs=2), scores)
    one, two = (grammar.expected_counts(images, n_jobs=n_jobs) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.rules, two.rules)
