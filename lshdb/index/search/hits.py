"""The stored sketches that a query's grams point to, and which of them are worth reading.

A long run always shares one of the query's own fingerprints, so such a hit makes a *candidate*. The runs of an edited
copy are too short for that, and there it takes two hits near each other.
"""

from itertools import chain

import numpy as np

from lshdb.index.postings import store
from lshdb.index.search.document_cache import DocumentCache
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged, among, distinct, offsets_of
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.passages.runs import Query
from lshdb.sketch.passages.winnowing import gram_hashes, gram_size, winnow
from lshdb.sketch.shingles import windows

_NEAR = 100  # words
_COMMON = 32  # candidates, from which it pays to look the shingles around a gram up
_COMMON_STRETCHES = 5
_MOST_HOLDERS = 100  # for each hit that they might rule out; a shingle with more is not looked up


class Hits:
    """``grams`` and ``candidates`` have an entry for each hit. A candidate is a place in ``sketches``."""

    def __init__(self, document_cache: DocumentCache, query: Query, scope: int | None, bridges: bool) -> None:
        self._document_cache, self._settings, self._query, self._scope = (
            document_cache,
            document_cache.generation.settings,
            query,
            scope,
        )
        min_words, rules = self._settings.min_words or 0, self._settings.rules
        words, scopes, self._size = (
            Ragged.single(query.tokens),
            None if scope is None else np.array(scope),
            gram_size(min_words, rules),
        )
        own = np.sort(in_scopes(winnow(words, min_words, rules).values, scopes))
        every = in_scopes(gram_hashes(words, self._size).values, scopes)
        hashes, places, self._gram_at = np.unique(every, return_index=True, return_inverse=True)
        found = document_cache.fingerprints(hashes if bridges else own)
        grams = hashes.searchsorted(found.keys)
        self.sketches, candidates = np.unique(found.nodes, return_inverse=True)
        order = (keys := candidates << 32 | places[grams]).argsort()
        keys, grams, candidates = keys[order], grams[order], candidates[order]
        before, after = keys[keys.searchsorted(keys - _NEAR)], keys[keys.searchsorted(keys + _NEAR, "right") - 1]
        # Common phrases lie near each other by chance.
        rare = np.bincount(candidates, np.bincount(grams)[grams] < _COMMON)
        stretches = np.bincount(candidates, np.diff(keys, prepend=-self._size) >= self._size)
        is_credible = (rare > 0) | (stretches >= _COMMON_STRETCHES)
        self._has_neighbour = (np.maximum(keys - before, after - keys) >= self._size) & is_credible[candidates]
        self._is_own, self.grams, self.candidates = among(hashes, own), grams, candidates
        self._is_open_at = np.ones(len(every), bool)  # for each place of a gram: whether a word of it is unexplained
        self._keep(self._has_neighbour | self._is_own[grams])

    def best(self, most: int, for_each_gram: bool) -> Array:
        """The candidates with the most hits."""
        promise = np.bincount(self.candidates)
        best = (-promise).argsort(kind="stable")[: min(most, np.count_nonzero(promise))]
        if not for_each_gram:
            return np.sort(best)
        leaders = np.zeros(len(self._is_own), np.int64)
        np.maximum.at(leaders, self.grams, promise[self.candidates] << 32 | len(promise) - self.candidates)
        return distinct(np.append(best, len(promise) - (leaders[leaders > 0] & 0xFFFFFFFF)))

    def forget(self, read: Array, explained: Array) -> None:
        """The hits of these sorted candidates, and those that lie wholly in explained words."""
        done, is_open = offsets_of(explained), np.zeros(len(self._is_own), bool)
        self._is_open_at = done[self._size :] - done[: -self._size] < self._size
        is_open[self._gram_at[self._is_open_at]] = True
        self._keep(is_open[self.grams] & ~among(self.candidates, read))

    def sift(self) -> None:
        """Forget a common gram's lone hits in sketches that lack the shingles of a long run around its open places."""
        size, min_words = self._settings.shingle_size, self._settings.min_words or 0
        if self._settings.unit not in ("word", "code") or size > min_words:
            return
        is_lone, stays = ~self._has_neighbour, np.ones(len(self.grams), bool)
        shingles = (
            (windows(Ragged.single(self._query.tokens), size).values >> np.uint64(32)).astype(np.uint32).view(np.int32)
        )
        ends = self._query.ends_of_long_runs()
        runs_at: dict[int, list[Array]] = {}  # by gram, the shingles of each long run around it
        for gram in (np.bincount(self.grams[is_lone]) >= _COMMON).nonzero()[0].tolist():
            if len(places := ((self._gram_at == gram) & self._is_open_at).nonzero()[0].tolist()) <= _COMMON:
                starts = [at for place in places for at in range(ends.searchsorted(place + self._size), place + 1)]
                runs_at[gram] = [shingles[at : ends[at] - size + 1] for at in starts if ends[at] <= len(ends)]
        wanted = distinct(np.concatenate([shingles[:0], *chain.from_iterable(runs_at.values())]))
        holders = store.holders(
            self._document_cache.session,
            self._document_cache.generation,
            wanted,
            self._scope,
            _MOST_HOLDERS * int(is_lone.sum()),
        )
        for gram, runs in runs_at.items():
            hits = (is_lone & (self.grams == gram)).nonzero()[0]
            ids = self.sketches[self.candidates[hits]]
            holding = (_in_all(ids, [holders[key] for key in run.tolist() if key in holders]) for run in runs)
            stays[hits] = among(ids, distinct(np.concatenate([NOTHING, *holding])))
        self._keep(stays)

    def _keep(self, which: Array) -> None:
        self.grams, self.candidates = self.grams[which], self.candidates[which]
        self._has_neighbour = self._has_neighbour[which]


def _in_all(ids: Array, lists: list[Array]) -> Array:
    """Those that each of the sorted lists holds."""
    for held in sorted(lists, key=len):
        ids = ids[among(ids, held)]
    return ids
