"""The documents on which settings are tried: a sample of each collection, and those of the known pairs."""

from __future__ import annotations

import random
from collections.abc import Iterable
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.index import reading
from lshdb.index.admin import statistics
from lshdb.index.generations import Generation
from lshdb.index.write.batches import Batch
from lshdb.postgres.session import Session
from lshdb.records.entries import as_id
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, slices
from lshdb.sketch.shingles import Sets


class Side(NamedTuple):
    """One collection's nodes, in a random order. A node is a known document, or all the other documents of a sketch."""

    generation: Generation
    ids: list[str]
    sketches: Array
    copies: Array
    is_whole: bool

    @classmethod
    def sampled(cls, session: Session, generation: Generation, most: int, known: set[str], left_out: set[str]) -> Side:
        sketches, is_whole = statistics.sample(session, generation, most)
        nodes = [(key, sketch, 1) for key, sketch in reading.sketches_of(session, generation, sorted(known)).items()]
        owners = reading.owners(session, sketches)
        for at, sketch in enumerate(sketches.tolist()):
            ids = owners.ids[slice(*owners.ordinals.offsets[at : at + 2])]
            if others := [key for key in ids if key not in known and key not in left_out]:
                nodes.append((others[0], sketch, len(others)))
        random.Random(0).shuffle(nodes)
        sketches, copies = np.array([node[1:] for node in nodes], np.int64).reshape(-1, 2).T
        return cls(generation, [node[0] for node in nodes], sketches, copies, is_whole and not left_out)

    def sets(self, session: Session, settings: Settings) -> Sets:
        if settings.shingling == self.generation.settings.shingling or not self.ids:
            return reading.sets(session, self.sketches)
        costs = {key: cost for key, _, cost in reading.costs(session, self.generation, self.ids)}
        parts = []
        for part in slices([costs[key] for key in self.ids], reading.PAGE_BYTES):
            records = reading.records(session, self.generation, self.ids[part])
            batch = Batch([record.entry(settings) for record in records], [])
            batch.allow_lost_scopes(settings)
            parts.append(batch.sets(settings))
        return Sets.stack(parts)


def sampled_sides(
    session: Session, generations: list[Generation], pairs: list[tuple[str, str]], most: int
) -> tuple[list[Side], list[tuple[str, str]]]:
    """And the known pairs among them. Of a pair that is left out, neither document is drawn."""
    chosen, sides = random.Random(0).sample(pairs, min(len(pairs), most)), []
    for at, generation in enumerate(generations):
        ends = slice(at, at + 1) if len(generations) > 1 else slice(2)
        known, named = ({key for pair in some for key in pair[ends]} for some in (chosen, pairs))
        sides.append(Side.sampled(session, generation, most, known, named - known))
    ours, theirs = set(sides[0].ids), set(sides[-1].ids)
    return sides, [(a, b) for a, b in pairs if a in ours and b in theirs]


def known_pairs(
    session: Session, ours: Generation, theirs: Generation, truth: Iterable[tuple[Any, Any]]
) -> list[tuple[str, str]]:
    """Each once, with our document first. Rows at the top that name no document are a title or a header."""
    pairs = [(as_id(a), as_id(b)) for a, b, *_ in truth]
    ids = sorted({key for pair in pairs for key in pair})
    ours_has, theirs_has = ({row[0] for row in reading.costs(session, side, ids)} for side in (ours, theirs))
    stored = ours_has | theirs_has
    pairs = list(dropwhile(stored.isdisjoint, pairs)) or pairs[-1:]
    if theirs.id == ours.id:
        pairs = [(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]]
    else:
        fitting = [
            sum(a in ours_has and b in theirs_has for a, b in (pair[::step] for pair in pairs)) for step in (1, -1)
        ]
        pairs = [(b, a) for a, b in pairs] if fitting[1] > fitting[0] else pairs
        pairs = [(a, b) if a in ours_has or a not in theirs_has or b not in ours_has else (b, a) for a, b in pairs]
    if not pairs:
        raise UsageError("There are no known pairs. Give two ids a line.")
    for pair in pairs:
        for key, side, held in zip(pair, (ours, theirs), (ours_has, theirs_has), strict=True):
            if key not in held:
                raise reading.no_document(side.name, key)
    return sorted(set(pairs))
