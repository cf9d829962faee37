import numpy as np
import pytest

from sksrt import Grammar

from ..enumeration import all_images, random_probabilities


def test_named_productions_equal_the_arrays():
    root, rules, terminals = random_probabilities(3, 2)
    arrays = Grammar.from_probabilities(root, rules, terminals)
    named = Grammar.from_rules(arrays.productions(), root=dict(zip("012", root, strict=True)))
    images = all_images((2, 3))
    np.testing.assert_allclose(
        named.log_likelihood(images, False), arrays.log_likelihood(images, False)
    )
    np.testing.assert_allclose(arrays.terminals, terminals)


@pytest.mark.parametrize(
    ("productions", "options", "message"),
    [
        ({"S -> A B": 1}, {}, "Cannot read"),
        ({"S -> A / S": 0.5, "S -> 1": 0.5}, {}, r"no production: \['A'\]"),
        ({"S -> 1": 0.5}, {}, "state S sum to 0.5"),
        ({"S -> 1": 1.5, "S -> 0": -0.5}, {}, "negative"),
        ({"S -> S / S": 1}, {}, "terminal production"),
        ({"S -> 1": 0.5, "S->1": 0.5}, {}, "twice"),
        ({"S -> S / S": 0.5, "S -> 1": 0.5}, {"patches": ["S"]}, "Patch states"),
        ({"S -> 1": 1}, {"fixed": ["S -> 0"]}, "not in the grammar"),
        ({"S -> 1": 1}, {"sizes": {"S": ({0: 1}, None)}}, "at least 1"),
        ({"S -> 1": 1}, {"windows": {"S": ((0, 1), (0, 1))}}, "window"),
        ({"S -> 1": 1}, {"windows": {"S": ((-1, 1), None, None, None)}}, "window"),
    ],
)
def test_mistakes_are_named(productions, options, message):
    with pytest.raises(ValueError, match=message):
        Grammar.from_rules(productions, **options)


def test_bad_arrays_and_images_are_named():
    root, rules, terminals = random_probabilities(2, 2)
    with pytest.raises(ValueError, match="need the shapes"):
        Grammar.from_probabilities(root, rules[:, 0], terminals)
    with pytest.raises(ValueError, match="root probabilities sum to 2"):
        Grammar.from_probabilities(2 * root, rules, terminals)
    grammar = Grammar.from_probabilities(root, rules, terminals)
    for images, message in [
        ([[[0, 2]]], "value 2"),
        ([[[0, 0.5]]], "value 0.5"),
        ([[0, 1]], r"\[image\]"),
        (np.zeros((1, 2, 2, 3)), "3 channels"),
    ]:
        with pytest.raises(ValueError, match=message):
            grammar.log_likelihood(images)


SIZES = [({1: 1},), {1: 1}, None, (3, 4), ([1, 2], None), ({1.5: 1}, None), ({}, None)]
SIZES += [({1: 1}, None, None), ({1: "much"}, None), ({1: np.nan}, None), ({10**12: 1}, None)]
WINDOWS = [(0, 0, 1, 1), (0, 0, 0, 0), None, 3, ((2, 1), None, None, None), ((), None, None, None)]
WINDOWS += [((0.5, 1), None, None, None), ((3, 4), None, (1, 3), None), ((0, None),) * 4]


@pytest.mark.parametrize(
    "slip", [{"sizes": {"B": s}} for s in SIZES] + [{"windows": {"B": w}} for w in WINDOWS], ids=str
)
def test_a_slip_names_its_state(slip):
    with pytest.raises(ValueError, match="of B "):
        Grammar.from_rules({"A -> B / C": 1, "B -> 0": 1, "C -> 1": 1}, **slip)
