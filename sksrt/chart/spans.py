"""The one-dimensional geometry of a chart: the intervals of each extent and how they are cut.

A rectangle is a span of rows times a span of columns, and a cut divides only one of the two. So
small tables for each axis, shared between blocks, describe every cut of every rectangle.
"""

import numpy as np

from ..structure.runs import ragged, starts

SPAN = np.dtype([("start", np.int32), ("stop", np.int32), ("weight", np.float64)])
_CUTS_AT_ONCE = 2**20


class Spans:
    """The spans of several extents, each extent's sorted by size and then by position.

    Parameters
    ----------
    extents : ndarray
        Records of type ``EXTENT``.
    lengths : ndarray
        The length of the axis that each extent lies on.
    sizes_only : bool
        Whether one span stands for all of its size, as it can when no pixel is observed.
    """

    def __init__(self, extents: np.ndarray, lengths: np.ndarray, sizes_only: bool) -> None:
        self.extents, self.sizes_only = extents.copy(), sizes_only
        for limit in "max_start", "max_stop", "max_size":
            self.extents[limit] = np.minimum(extents[limit], lengths)
        self._radix = int(lengths.max()) + 2
        owner, rank = ragged(self.extents["max_size"] - self.extents["min_size"] + 1)
        limits = self.extents[owner]
        size = limits["min_size"] + rank
        lowest = np.maximum(limits["min_start"], limits["min_stop"] - size)
        n_places = np.minimum(limits["max_start"], limits["max_stop"] - size) - lowest + 1
        n_places = np.clip(n_places, 0, 1 if sizes_only else None)
        self._sizes = owner, size, lowest, n_places
        # Known before any table is built, so that a chart can be refused in time.
        self.count = np.bincount(owner, n_places, len(extents)).astype(np.int64)
        self.first = starts(self.count)

    def most_cuts(self, triples: np.ndarray) -> float:
        """Bound the length of the table that ``cuts`` would return."""
        owner, size, _, n_places = self._sizes
        inside = np.bincount(owner, n_places * (size + 1.0), len(self.extents))[triples[:, 0]]
        first = self.extents[triples[:, 1]]
        window = first["max_stop"] - first["min_stop"] + 1.0
        return float(np.minimum(inside, self.count[triples[:, 0]] * window).sum())

    def build(self, preferences: np.ndarray) -> None:
        """List the spans in ``records``."""
        owner, size, lowest, n_places = self._sizes
        row, shift = ragged(n_places)
        owner, self._size, self._start = owner[row], size[row], lowest[row] + shift
        self._keys = self._key(owner, self._size, self._start)
        self.records = records = np.zeros(len(owner), SPAN)
        records["start"], records["stop"] = self._start, self._start + self._size
        records["weight"] = 1.0
        limits = self.extents[owner]
        weighed = limits["preference"] >= 0
        where = limits["preference"] + self._size - limits["min_size"]
        records["weight"][weighed] = preferences[where[weighed]]

    def find(self, extent: np.ndarray, start: np.ndarray | int, stop: np.ndarray) -> np.ndarray:
        """Return the number of each span within its extent, or -1 where there is none."""
        key = self._key(extent, stop - start, 0 if self.sizes_only else start)
        where = np.searchsorted(self._keys, key)
        return np.where(np.append(self._keys, -1)[where] == key, where - self.first[extent], -1)

    def of_size(self, extent: np.ndarray, size: np.ndarray | int) -> np.ndarray:
        """Return the range of each extent's spans that have this size, as (begin, end) rows."""
        bounds = [np.searchsorted(self._keys, self._key(extent, size + k, 0)) for k in (0, 1)]
        return np.stack(bounds, -1) - self.first[extent][..., None]

    def cuts(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List the cuts for (parent, first, second) extents.

        Span ``i`` of triple ``t`` has the pairs of child spans from ``begin[table[t] + i]`` up
        to the next entry of ``begin``. Returns ``table, begin, pairs``.
        """
        table, triple, start, stop = self._parent_spans(triples)
        first, second = triples[triple, 1], triples[triple, 2]
        lowest = np.maximum(start, self.extents["min_stop"][first])
        n_cuts = np.maximum(np.minimum(stop, self.extents["max_stop"][first]) - lowest + 1, 0)
        # In pieces, which are quick enough for Ctrl-C to be heard between them.
        ends = np.flatnonzero(np.diff(np.cumsum(n_cuts) // _CUTS_AT_ONCE)) + 1
        found, n_found = [], []
        for piece in np.split(np.arange(len(triple)), ends):
            local, shift = ragged(n_cuts[piece])
            row = piece[local]
            cut = lowest[row] + shift
            before = self.find(first[row], start[row], cut)
            pairs = np.stack([before, self.find(second[row], cut, stop[row])], -1)
            possible = pairs.min(-1) >= 0
            found.append(pairs[possible].astype(np.int32))
            n_found.append(np.bincount(local[possible], minlength=len(piece)))
        return table, starts(np.concatenate(n_found)), np.concatenate(found)

    def matches(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``table, pairs``: the children's numbers for the spans that a cut leaves whole."""
        table, triple, start, stop = self._parent_spans(triples)
        pairs = np.stack([self.find(triples[triple, k], start, stop) for k in (1, 2)], -1)
        pairs[pairs.min(-1) < 0] = -1
        return table, pairs.astype(np.int32)

    def _parent_spans(self, triples: np.ndarray) -> tuple[np.ndarray, ...]:
        counts = self.count[triples[:, 0]]
        triple, rank = ragged(counts)
        span = self.first[triples[triple, 0]] + rank
        return starts(counts), triple, self._start[span], self._start[span] + self._size[span]

    def _key(
        self, extent: np.ndarray, size: np.ndarray | int, start: np.ndarray | int
    ) -> np.ndarray:
        return (extent.astype(np.int64) * self._radix + size) * self._radix + start
