"""Saved state of format 1, brought up to today's format.

Each migration takes an object's state and today's classes by the names they are saved under.
Format 1 held private records as dictionaries, with their kind under ``"sksrt_record"``.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

State = dict[str, Any]
Classes = Mapping[str, Any]
Migration = Callable[[State, Classes], State]


def grammar(state: State, classes: Classes) -> State:
    """Migrate a ``Grammar``."""
    state = {name: _record(value, classes) for name, value in state.items()}
    if state["structure"].grid is not None:  # only a grown grammar has one
        _open(state["alphabet"])
    return state


def grammar_estimator(state: State, classes: Classes) -> State:
    """Migrate an ``SRTClassifier`` or an ``SRTDensity``."""
    if "priors" in state:
        state = {**state, "speck_threshold": "auto"}
    if "_fits" not in state:
        return state
    fits = [_record(fit, classes) for fit in state["_fits"]]
    if (recipe := state.pop("_recipe")) is None:
        grower = classes["given grower"](state["init"])
    else:
        grower = _grower(recipe, state["n_states"], classes)
        for owner in grower, *(fit.grammar for fit in fits if fit):
            _open(owner.alphabet)
    growth_parameters = "n_states", "image_shape", "init", "emission", "n_init", "random_state"
    state |= {
        "_fits": [(fit,) if fit else () for fit in fits],
        "_growers": (grower,),
        "_grown_with": {name: state[name] for name in growth_parameters},
        "_weight_unit": 1.0,
        "init_": grower.init,
        "emission_": grower.alphabet.name,
    }
    kept = state.pop("_channels")
    if "classes_" not in state:
        return state
    height, width, n_channels = (*state["image_shape_"], 1)[:3]
    intake = recipe and classes["intake"](n_channels, kept, (height, width), *[height / width] * 2)
    return state | {
        "_grown_with": state["_grown_with"] | {"speck_threshold": "auto"},
        "_intake": intake,
        "_page_intake": None,
        "speck_threshold_": None,
        "_plausibility": classes["plausibility"](),
        "_value_range": state["_value_range"] if recipe else (0.0, 0.0),
        "_weights": (1.0,),
        "_size_effect": 0.0,
        "_class_sizes": np.array([fit is not None for fit in fits], int),
    }


def segmenter(state: State, classes: Classes) -> State:
    """Migrate a ``QuadtreeARSegmenter``. Its textures judged only each channel's fine grain."""
    if "_model" not in state:
        return state
    model = {**state["_model"], "largest_shape": tuple(state["image_shape_"][:2])}
    textures, labels = state["_textures"], None
    if textures is not None:
        labels = np.arange(len(textures["log_weights"]), dtype=np.uint8)
        layers = [{"prior": prior, "scale": 1, "weight": 1.0} for prior in model["priors"]]
        textures = {**textures, "layers": layers, "blend": np.ones(len(layers)), "labels": labels}
    return {
        **state,
        "_model": model,
        "_textures": textures,
        "_units": model["value_range"],
        "n_textures_": None if labels is None else len(labels),
        "texture_labels_": labels,
    }


def _open(alphabet: Any) -> None:
    """Make the levels that grown terminals never saw improbable, where they were an error."""
    if hasattr(alphabet, "is_open"):
        alphabet.is_open = True


def _record(value: Any, classes: Classes) -> Any:
    if not (isinstance(value, dict) and "sksrt_record" in value):
        return value
    values = {name: _record(item, classes) for name, item in value.items()}
    kind = values.pop("sksrt_record")
    # Grey levels had no kind of their own. Only they shared bins.
    if kind == "categorical" and np.any(values["within_bin"] != 1):
        kind = "grey"
    return classes[kind](**values)


def _grower(recipe: State, n_states: int | str, classes: Classes) -> Any:
    alphabet, size = _record(recipe["alphabet"], classes), None if n_states == "auto" else n_states
    if recipe["method"] == "dense":
        return classes["dense grower"](classes["Dense"](), alphabet, recipe["overall"], size or 8)
    if recipe["method"] == "stencil":
        return classes["stencil grower"](classes["Stencil"](), alphabet, size)
    return classes["parts grower"](
        init=classes["Parts"](recipe["distortion"], position="fixed", rotation=0.0),
        alphabet=alphabet,
        grid=recipe["grid"],
        overall=recipe["overall"],
        n_examples=recipe["n_examples"],
        n_states=size or recipe["n_states"],
        warp=classes["warp"](recipe["distortion"], recipe["background"], recipe["is_noisy"]),
    )
