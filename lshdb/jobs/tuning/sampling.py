"""The documents on which ``tune`` tries other settings: a sample of each collection, and those of the known pairs.

*Known pairs* are pairs of ids that the user says are true duplicates. They lie within one collection, or across two.
"""

from __future__ import annotations

import random
from collections.abc import Iterable
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.index import ownership, reading
from lshdb.index.admin import statistics
from lshdb.index.generations import Generation
from lshdb.index.write.batches import Batch
from lshdb.postgres.session import Session
from lshdb.records.entries import as_id
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Int64s, slices
from lshdb.sketch.shingles import Sets

IdPair = tuple[str, str]


class Side(NamedTuple):
    """One collection's sample, in a random order. The three lists have a value for each *node*.

    A node is one document of a known pair, or all the other documents that share one sampled sketch.
    """

    generation: Generation
    ids: list[str]  # of the node's oldest document
    sketches: Int64s
    copies: Int64s  # how many documents it stands for
    is_whole: bool  # whether the sample is the whole collection

    @classmethod
    def sampled(cls, session: Session, generation: Generation, most: int, known: set[str], left_out: set[str]) -> Side:
        nodes = [(key, sketch, 1) for key, sketch in reading.sketches_of(session, generation, sorted(known)).items()]
        sampled, is_whole = statistics.sample(session, generation, most)
        owners = ownership.owners_of(session, sampled)
        for row, sketch in enumerate(sampled.tolist()):
            ids = owners.ids[slice(*owners.ordinals.offsets[row : row + 2])]
            others = [key for key in ids if key not in known and key not in left_out]
            if others:
                nodes.append((others[0], sketch, len(others)))
        random.Random(0).shuffle(nodes)
        return cls(
            generation,
            ids=[key for key, _, _ in nodes],
            sketches=np.array([sketch for _, sketch, _ in nodes], np.int64),
            copies=np.array([copies for _, _, copies in nodes], np.int64),
            is_whole=is_whole and not left_out,
        )

    def sets(self, session: Session, settings: Settings) -> Sets:
        """Each node's shingle set under these settings: the stored one, or one made from its text."""
        if settings.shingling == self.generation.settings.shingling or not self.ids:
            return reading.sets(session, self.sketches)
        costs = {key: cost for key, _, cost in reading.costs(session, self.generation, self.ids)}
        parts = []
        for part in slices([costs[key] for key in self.ids], reading.PAGE_BYTES):
            records = reading.records(session, self.generation, self.ids[part])
            batch = Batch([record.entry(settings) for record in records], digests=[])
            batch.allow_lost_scopes(settings)
            parts.append(batch.sets(settings))
        return Sets.stack(parts)


def sampled_sides(
    session: Session, generations: list[Generation], pairs: list[IdPair], most: int
) -> tuple[list[Side], list[IdPair]]:
    """A side for each collection, and the known pairs that lie in them.

    At most ``most`` known pairs are drawn. The documents of the others are kept out of the sample altogether.
    """
    drawn = random.Random(0).sample(pairs, min(len(pairs), most))
    sides = []
    for number, generation in enumerate(generations):
        ends = [number] if len(generations) > 1 else [0, 1]  # the places in a pair that name this collection's ids
        known = {pair[end] for pair in drawn for end in ends}
        named = {pair[end] for pair in pairs for end in ends}
        sides.append(Side.sampled(session, generation, most, known, left_out=named - known))
    ours = set(sides[0].ids)
    theirs = set(sides[-1].ids)
    return sides, [(a, b) for a, b in pairs if a in ours and b in theirs]


def known_pairs(
    session: Session, ours: Generation, theirs: Generation, truth: Iterable[tuple[Any, Any]]
) -> list[IdPair]:
    """The user's rows as pairs, each once, with our document first. Every id must be stored."""
    pairs = [(as_id(a), as_id(b)) for a, b, *_ in truth]
    ids = sorted({key for pair in pairs for key in pair})
    our_ids = {key for key, _, _ in reading.costs(session, ours, ids)}
    their_ids = {key for key, _, _ in reading.costs(session, theirs, ids)}
    # Rows at the top that name no document are a title or a header. If all are such, the last is kept for the error.
    pairs = list(dropwhile((our_ids | their_ids).isdisjoint, pairs)) or pairs[-1:]
    if theirs.id == ours.id:
        pairs = [(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]]
    else:
        pairs = _ours_first(pairs, our_ids, their_ids)

    if not pairs:
        raise UsageError("There are no known pairs. Give two ids a line.")
    for our_id, their_id in pairs:
        if our_id not in our_ids:
            raise reading.no_document(ours.name, our_id)
        if their_id not in their_ids:
            raise reading.no_document(theirs.name, their_id)
    return sorted(set(pairs))


def _ours_first(pairs: list[IdPair], our_ids: set[str], their_ids: set[str]) -> list[IdPair]:
    """The columns are taken in the order that fits more pairs. A pair that fits only the other way is then turned."""

    def fits(ours: str, theirs: str) -> bool:
        return ours in our_ids and theirs in their_ids

    if sum(fits(b, a) for a, b in pairs) > sum(fits(a, b) for a, b in pairs):
        pairs = [(b, a) for a, b in pairs]
    return [(b, a) if a not in our_ids and fits(b, a) else (a, b) for a, b in pairs]
