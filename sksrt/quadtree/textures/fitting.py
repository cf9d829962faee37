"""Textures learned from a bounded sample of the training images, with or without scribbles."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from ..._images import Images
from ..model import Model
from ..tiles import known_tiles, largest_shape, shuffled_places
from .layers import MARGIN, Cells, choose_layers
from .mixture import Textures
from .scribbles import NONE, Scribbles
from .search import MOST_TEXTURES, Search

_SAMPLE_PIXELS, _SAMPLE_SIDE, _MOST_TILES = 2**19, 128, 2048


def count_to_fit(n_textures: int | str | None, scribbles: Scribbles | None) -> int | None:
    """Return how many textures a user asks for, or None if the evidence is to decide."""
    count = None if n_textures in (None, "auto") else int(n_textures or 0)
    if scribbles is None:
        return count
    if len(scribbles.labels) > (count or MOST_TEXTURES):
        limit = f"n_textures={count}" if count else f"the limit of {MOST_TEXTURES} textures"
        raise ValueError(f"scribbles hold {len(scribbles.labels)} labels, more than {limit}.")
    return count or len(scribbles.labels)


def fit_textures(
    model: Model,
    images: Images,
    n_textures: int | None,
    scribbles: Scribbles | None,
    finish_step: Callable[[], bool] = lambda: False,
) -> Textures:
    """Learn so many textures, or their likeliest number. Scribbled ones take the user's labels."""
    (height, width), n_pixels = largest_shape(images), _SAMPLE_PIXELS // model.bulk**2
    # Whole images if they fit, and otherwise many small pieces, so as to meet every texture.
    side = max(height, width) if len(images) * height * width <= n_pixels else _SAMPLE_SIDE
    wanted = min(n_pixels // (min(height, side) * min(width, side)), _MOST_TILES)
    drawn: dict[tuple[int, int, int], None] = {}
    if scribbles is not None:
        wanted = max(wanted, len(scribbles.labels))
        drawn = dict.fromkeys(
            islice(scribbles.places(side), max(wanted // 2, len(scribbles.labels)))
        )
    others = (place for place in shuffled_places(images, side) if place not in drawn)
    found = known_tiles(images, chain(drawn, others), side, model.value_range, MARGIN)
    chosen = dict(islice(found, wanted))
    places = sorted(chosen)
    tiles = [chosen[place] for place in places]

    layers, blend = choose_layers(model, tiles)
    cells = Cells.read(model, layers, blend, tiles)
    strokes, names = np.full(len(cells.is_known), NONE), np.empty(0, int)
    if scribbles is not None:
        strokes = np.where(cells.is_known, scribbles.of_cells(places, side, cells.grid), NONE)
        names = scribbles.labels
        if len(lost := np.delete(names, strokes[strokes != NONE])):
            raise ValueError(
                f"The scribbles of label {lost[0]} lie only on missing pixels, or hard against "
                "another label's. Draw them further inside the region."
            )
    textures = Search(Textures.plain(layers, blend), cells, strokes).run(n_textures, finish_step)
    unnamed = np.arange(len(textures.names) - len(names)) + names.max(initial=-1) + 1
    labels = np.append(names, unnamed)[textures.labels]
    return replace(textures, labels=labels.astype(np.min_scalar_type(labels.max())))
