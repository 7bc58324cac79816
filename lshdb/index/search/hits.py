"""Which stored sketches may share a passage with a query, and which of them are worth reading first.

A *gram* is the hash of a few consecutive words. The index holds only some of each document's grams, its
*fingerprints*, chosen by winnowing. A *hit* is a gram of the query that a stored sketch has as a fingerprint, and that
sketch is then a *candidate*. Reading a candidate's text is dear, so hits that prove little are dropped:

- A verbatim passage of ``min_words`` words always shares one of the query's own fingerprints. Such a hit counts alone.
- An edited copy has only shorter stretches in common, so any gram of the query may hit. Then it takes two hits near
  each other.
"""

from itertools import chain

import numpy as np

from lshdb.index.search.document_cache import DocumentCache
from lshdb.sketch.arrays.ragged import Bools, Int32s, Int64s, Ragged, among, distinct, offsets_of
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.passages.runs import Query
from lshdb.sketch.passages.winnowing import gram_hashes, gram_size, winnow
from lshdb.sketch.shingles import windows

_NEAR = 100  # words
_COMMON = 32  # A gram is common if it hits this many candidates.
_COMMON_STRETCHES = 5  # A candidate with only common grams must have them in this many places of the query.
_MOST_HOLDERS = 100  # for each hit that a shingle might rule out. A shingle that more sketches hold is not looked up.


class Hits:
    """``grams`` and ``candidates`` have a value for each hit that is left.

    A gram is a place among the query's distinct gram hashes, and a candidate a place in ``sketches``. Only if the
    search ``bridges`` changed words are all the query's grams looked up.
    """

    def __init__(self, cache: DocumentCache, query: Query, scope: int | None, bridges: bool) -> None:
        self._cache = cache
        self._settings = cache.generation.settings
        self._query = query
        self._scope = scope
        min_words = self._settings.min_words or 0
        self._gram_size = gram_size(min_words, self._settings.rules)

        words = Ragged.single(query.tokens)
        scopes = None if scope is None else np.array(scope)
        fingerprints = np.sort(in_scopes(winnow(words, min_words, self._settings.rules).values, scopes))
        hash_at = in_scopes(gram_hashes(words, self._gram_size).values, scopes)
        hashes, first_positions, gram_at = np.unique(hash_at, return_index=True, return_inverse=True)
        self._gram_count = len(hashes)
        # These two have a value for each position in the query at which a gram begins.
        self._gram_at = gram_at
        self._is_open_at = np.ones(len(hash_at), bool)  # whether one of its words has no source yet

        found = cache.fingerprints(hashes if bridges else fingerprints)
        grams = hashes.searchsorted(found.keys)
        self.sketches, candidates = np.unique(found.nodes, return_inverse=True)
        # A hit's place is its candidate above its position, so hits of two candidates are never near each other.
        places = (candidates << 32) | first_positions[grams]
        order = places.argsort()
        self.grams = grams[order]
        self.candidates = candidates[order]
        self._has_neighbour = self._have_neighbours(places[order])
        self._keep(self._has_neighbour | among(hashes, fingerprints)[self.grams])

    def _have_neighbours(self, places: Int64s) -> Bools:
        """For each hit, by sorted place: whether its candidate has another nearby that does not overlap it."""
        farthest_before = places[places.searchsorted(places - _NEAR)]
        farthest_after = places[places.searchsorted(places + _NEAR, "right") - 1]
        has_neighbour = np.maximum(places - farthest_before, farthest_after - places) >= self._gram_size

        # Common phrases lie near each other by chance. So a candidate needs a rare gram, or hits in many places.
        is_rare = np.bincount(self.grams)[self.grams] < _COMMON
        begins_a_stretch = np.diff(places, prepend=-self._gram_size) >= self._gram_size
        rare_hits = np.bincount(self.candidates, is_rare)
        stretches = np.bincount(self.candidates, begins_a_stretch)
        is_credible = (rare_hits > 0) | (stretches >= _COMMON_STRETCHES)
        result: Bools = has_neighbour & is_credible[self.candidates]
        return result

    def best(self, most: int, for_each_gram: bool) -> Int64s:
        """The ``most`` candidates that have the most hits, sorted; and ``for_each_gram``, also that gram's best one."""
        hits = np.bincount(self.candidates)
        best = (-hits).argsort(kind="stable")[: min(most, np.count_nonzero(hits))]
        if not for_each_gram:
            return np.sort(best)
        # A score is the number of hits above the candidate counted backwards, so that the first of equals wins.
        scores = (hits[self.candidates] << 32) | (len(hits) - self.candidates)
        top_scores = np.zeros(self._gram_count, np.int64)
        np.maximum.at(top_scores, self.grams, scores)
        leaders = len(hits) - (top_scores[top_scores > 0] & 0xFFFFFFFF)
        return distinct(np.append(best, leaders))

    def forget(self, read: Int64s, is_explained: Bools) -> None:
        """Drop the hits of the sorted candidates that have been read, and those whose words all have a source."""
        explained_before = offsets_of(is_explained)
        explained_in_gram = explained_before[self._gram_size :] - explained_before[: -self._gram_size]
        self._is_open_at = explained_in_gram < self._gram_size
        is_open = np.zeros(self._gram_count, bool)
        is_open[self._gram_at[self._is_open_at]] = True
        self._keep(is_open[self.grams] & ~among(self.candidates, read))

    def sift(self) -> None:
        """Drop the lone hits of common grams that cannot be part of a passage, without reading their candidates.

        A lone hit counts only as part of a verbatim passage. Its candidate must then hold every shingle of that
        passage, and the index of shingles can say whether it does.
        """
        if self._settings.unit not in ("word", "code") or self._settings.shingle_size > (self._settings.min_words or 0):
            return
        # A candidate that has hits with neighbours is read anyway.
        is_lone = np.bincount(self.candidates, self._has_neighbour)[self.candidates] == 0
        common_grams = (np.bincount(self.grams[is_lone]) >= _COMMON).nonzero()[0]
        passages_around = self._passages_around(common_grams)
        wanted = distinct(np.concatenate([np.empty(0, np.int32), *chain.from_iterable(passages_around.values())]))
        most_holders = _MOST_HOLDERS * int(is_lone.sum())
        holders = self._cache.holders(wanted, self._scope, most_holders)

        stays = np.ones(len(self.grams), bool)
        for gram, passages in passages_around.items():
            hits = (is_lone & (self.grams == gram)).nonzero()[0]
            stays[hits] = _hold_any(self.sketches[self.candidates[hits]], passages, holders)
        self._keep(stays)

    def _passages_around(self, grams: Int64s) -> dict[int, list[Int32s]]:
        """For each gram, the shingles of every shortest passage of the query that holds it where it is still open.

        A gram that the query repeats very often is left out.
        """
        size = self._settings.shingle_size
        hashed = windows(Ragged.single(self._query.tokens), size).values
        shingle_at = (hashed >> np.uint64(32)).astype(np.uint32).view(np.int32)
        ends = self._query.ends_of_long_runs()  # for each word, the end of the shortest passage that begins with it
        found = {}
        for gram in grams.tolist():
            positions = ((self._gram_at == gram) & self._is_open_at).nonzero()[0].tolist()
            if len(positions) > _COMMON:
                continue
            found[gram] = [
                shingle_at[start : ends[start] - size + 1]
                for position in positions
                for start in range(ends.searchsorted(position + self._gram_size), position + 1)
                if ends[start] <= len(ends)
            ]
        return found

    def _keep(self, chosen: Bools) -> None:
        self.grams = self.grams[chosen]
        self.candidates = self.candidates[chosen]
        self._has_neighbour = self._has_neighbour[chosen]


def _hold_any(sketches: Int64s, passages: list[Int32s], holders: dict[int, Int64s]) -> Bools:
    """For each sketch, whether it may have all the shingles of one of the passages, which mostly overlap."""
    shingles = distinct(np.concatenate([np.empty(0, np.int32), *passages]))
    is_held = np.ones((len(shingles), len(sketches)), bool)
    for row, shingle in enumerate(shingles.tolist()):
        if shingle in holders:
            is_held[row] = among(sketches, holders[shingle])
    holds_any = np.zeros(len(sketches), bool)
    for passage in passages:
        holds_any |= is_held[shingles.searchsorted(passage)].all(axis=0)
    return holds_any
