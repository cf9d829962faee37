"""Hand-written grammars: windows worked out from the rules, merged states and tiny weights."""

import numpy as np
import pytest

from sksrt import Grammar

from ..enumeration import all_parses, assert_matches_enumeration, random_probabilities


def random_grammar(seed, is_recursive):
    rng, names, rules = np.random.default_rng(seed), "ABCDEF", {}
    for k, name in enumerate(names):
        children = list(names[0 if is_recursive else k + 1 :])
        texts = {f"{name} -> {rng.choice(children)} {sign} {rng.choice(children)}"
                 for sign in "/|/|"[: 3 * (k < 4)]}  # fmt: skip
        texts = sorted(texts) + [f"{name} -> 0", f"{name} -> 1"] * (k > 1)
        rules |= dict(zip(texts, rng.dirichlet(np.ones(len(texts))), strict=True))
    return Grammar.from_rules(
        rules,
        root={"A": 0.8, "B": 0.2},
        patches="EF",
        sizes={str(rng.choice(list(names))): ({1: 0.5, 2: 2.0, 3: 0.7}, None)},
        windows={str(rng.choice(list(names))): (None, (0, 1), None, (2, 3))},
    )


@pytest.mark.parametrize("seed", range(12))
def test_narrowed_windows_lose_no_parse(seed):
    grammar = random_grammar(seed, is_recursive=False)
    image = np.random.default_rng(seed).choice([0, 1, np.nan], (3, 3))
    assert_matches_enumeration(grammar, image)
    for shape in (1, 1), (1, 3), (3, 2):
        total = sum(p for p, _ in all_parses(grammar, np.full(shape, np.nan)))
        assert np.exp(grammar.log_partition(shape)) == pytest.approx(total, rel=1e-10)
        found = grammar.log_likelihood(np.full((1, *shape), np.nan), normalize=False)
        assert np.exp(found[0]) == pytest.approx(total, rel=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_recursive_written_rules_match_enumeration(seed):
    image = np.random.default_rng(seed).integers(2, size=(2, 3))
    grammar = random_grammar(seed, is_recursive=True)
    if all_parses(grammar, image):
        assert_matches_enumeration(grammar, image)
    else:
        assert grammar.log_likelihood([image], normalize=False)[0] == -np.inf


def test_a_state_used_in_opposite_corners_needs_no_window():
    rules = {"Flag -> Upper / Lower": 1, "Upper -> Ink | Paper": 1, "Lower -> Paper | Ink": 1}
    rules |= {"Ink -> 1": 0.9, "Ink -> 0": 0.1, "Paper -> 1": 0.1, "Paper -> 0": 0.9}
    flag = np.zeros((120, 160), int)
    flag[:50, :70] = flag[50:, 90:] = 1
    tree = Grammar.from_rules(rules, patches=["Ink", "Paper"]).parse(flag)
    np.testing.assert_array_equal(tree.labels == tree.state_names.index("Ink"), flag)


def test_written_rules_are_laid_out_as_the_arrays_are():
    root, rules, terminals = random_probabilities(3, 2)
    arrays = Grammar.from_probabilities(root, rules, terminals)
    listed = dict(sorted(arrays.productions().items()))
    written = Grammar.from_rules(listed, root=dict(zip("012", root, strict=True)))
    plans = [grammar.charts.for_shape((1, 40)).plan for grammar in (arrays, written)]
    assert len({(plan.chart_size, plan.n_operations, len(plan.cuts)) for plan in plans}) == 1
    assert_matches_enumeration(written, np.array([[0, 1, 1]]))


@pytest.mark.parametrize("rare", [1e-60, 1e-300, 5e-324])
def test_tiny_weights_do_not_underflow(rare):
    rules = {"A -> B / B": rare, "A -> 0": 1, "B -> D | D": rare, "B -> 0": 1, "D -> 0": 1}
    sizes = {"B": ({1: 1e-30}, {2: 1e-30}), "A": ({2: 1e-30}, None)}
    grammar, image = Grammar.from_rules(rules, sizes=sizes), np.zeros((2, 2))
    expected = 3 * np.log(rare) + 5 * np.log(1e-30)
    assert grammar.log_likelihood([image], False)[0] == pytest.approx(expected)
    assert grammar.parse(image, False).log_probability == pytest.approx(expected)
    np.testing.assert_allclose(grammar.expected_counts([image]).rules, [1, 2])
    assert not grammar.sample((2, 2)).any()


def test_the_less_tiny_of_two_rules_wins():
    rules = {"A -> D | D": 2.0**-900, "A -> E | E": 0.9 * 2.0**-901, "A -> 0": 1}
    grammar = Grammar.from_rules(rules | {"D -> 0": 1, "E -> 0": 1})
    assert grammar.parse([[0, 0]]).name(1) == "D"
    np.testing.assert_allclose(grammar.expected_counts([[[0, 0]]]).rules, [1 / 1.45, 0.45 / 1.45])
