"""A batch of documents, sketched: one row for each distinct shingle set."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xxhash import xxh3_128_digest

from lshdb.sketch.arrays.ragged import Array, Ragged
from lshdb.sketch.banding import HASH_BITS, Banding, in_scopes
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import Sets

BLANK = -1
_SHINGLES_AT_A_TIME = 1 << 16
_HASH_MASK = (1 << HASH_BITS) - 1


@dataclass
class Sketches:
    of_document: Array  # each document's row here, or BLANK
    sets: Sets
    fingerprints: Ragged | None
    digests: list[bytes]
    set_hashes: Array
    signatures: Array
    hashes: Array
    threshold: float
    banding: Banding

    @classmethod
    def of(cls, sets: Sets, fingerprints: Ragged | None, threshold: float, banding: Banding) -> Sketches:
        rows: dict[bytes, int] = {}
        named = zip(digests(sets, fingerprints), sets.shingles.sizes.tolist(), strict=True)
        of_document = np.array([rows.setdefault(name, len(rows)) if size else BLANK for name, size in named], np.int64)
        if len(rows) < len(sets):
            found, firsts = np.unique(of_document, return_index=True)
            sets = sets.take(firsts[found != BLANK])
            fingerprints = None if fingerprints is None else fingerprints.take(firsts[found != BLANK])
        signature = signatures(sets.shingles, banding.num_perm, sets.weights)
        hashes = in_scopes(banding.hash_signatures(signature), sets.scopes)
        return cls(
            of_document,
            sets,
            fingerprints,
            list(rows),
            set_hashes(sets),
            signature,
            hashes,
            threshold,
            banding,
        )

    @cached_property
    def buckets(self) -> Buckets:
        return Buckets.in_key_order(self.hashes)

    @cached_property
    def links(self) -> Edges:
        """A spanning forest of the edges among these rows."""
        forest = Forest(np.arange(len(self.sets)))
        if len(self.sets) > 1:
            connect(Graph(self.sets, self.threshold, self.banding), self.buckets, forest)
        return forest.links


def digests(sets: Sets, fingerprints: Ragged | None) -> list[bytes]:
    """A 128-bit name for each sketch. Word order changes fingerprints, so they are part of it."""
    scopes = None if sets.scopes is None else Ragged(sets.scopes, np.arange(len(sets) + 1))
    parts = [
        rows for rows in (sets.confirm, sets.weight_rows, fingerprints, scopes) if rows is not None and len(rows.values)
    ]
    if not parts:
        return list(map(xxh3_128_digest, sets.shingles.as_views()))
    return list(
        map(xxh3_128_digest, map(b"".join, zip(*(rows.as_views() for rows in [sets.shingles, *parts]), strict=True)))
    )


def digest_of(*rows: Array | None) -> bytes:
    """One of ``digests``, from its shingles, confirming hashes, and any weights, fingerprints and scope."""
    return xxh3_128_digest(b"".join([row.tobytes() for row in rows if row is not None]))


def set_hash(shingles: Array, weights: Array | None) -> int:
    """The hash by which a set finds its stored copy. Unlike a digest, SQL can compute it."""
    return int(np.add.reduce(_terms(_weighed(shingles, weights)))) & _HASH_MASK


def set_hashes(sets: Sets) -> Array:
    """``set_hash`` of each row, in its scope."""
    shingles = Ragged(_weighed(sets.shingles.values, sets.weights), sets.shingles.offsets)
    sums, carried = np.zeros(len(shingles.offsets), np.int64), np.zeros(1, np.int64)  # up to each offset
    for start in range(0, len(shingles.values), _SHINGLES_AT_A_TIME):
        running = _terms(shingles.values[start : start + _SHINGLES_AT_A_TIME]).cumsum() + carried
        first, end = shingles.offsets.searchsorted([start, start + len(running)], "right")
        sums[first:end], carried = running[shingles.offsets[first:end] - start - 1], running[-1:]
    return in_scopes(np.diff(sums) & _HASH_MASK, sets.scopes)


def _weighed(shingles: Array, weights: Array | None) -> Array:
    """So that the same items under other weights have another hash."""
    if weights is None:
        return shingles
    changed: Array = shingles ^ weights.view(np.int32)[0::2] ^ weights.view(np.int32)[1::2]
    return changed


def _terms(shingles: Array) -> Array:
    wide = shingles.astype(np.int64)
    terms: Array = (wide * wide >> 27) + wide
    return terms
