"""One write under a collection's lock: documents, their sketches and bands, and the clusters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.buckets import Buckets
from lshdb.sketch.ragged import NOTHING, Array, among, changes, distinct, slices
from lshdb.sketch.sketches import BLANK, Sketches
from lshdb.store import clusters, crowds, splitting
from lshdb.store.batches import Batch, History
from lshdb.store.clusters import Component, Merges
from lshdb.store.generations import Generation, Lock
from lshdb.store.linking import Linker
from lshdb.store.memory import Memory
from lshdb.store.reading import PAGE_BYTES

SQL = Statements(__file__)
_UNSTORED = 0


class Stored(NamedTuple):
    """The version of a document that a write replaces."""

    sketch: int
    ordinal: int
    added_at: bytes


@dataclass
class Changes:
    """How a batch differs from what is stored."""

    batch: Batch
    rows: list[int]  # those that are not stored as they are
    replaced: list[str]  # the ids among them that have a stored version

    @classmethod
    def find(cls, session: Session, generation: Generation, batch: Batch, doubtful: list[str]) -> Changes:
        """Only the ``doubtful`` ids may exist."""
        if not doubtful:
            return cls(batch, list(range(len(batch))), [])
        ids, stored = batch.column("id"), dict(session.rows(SQL.digests, generation=generation.id, ids=doubtful))
        rows = [row for row, key in enumerate(ids) if stored.get(key) != batch.digests[row]]
        return cls(batch, rows, [ids[row] for row in rows if ids[row] in stored])

    @property
    def unchanged(self) -> int:
        return len(self.batch) - len(self.rows)

    @cached_property
    def changed(self) -> Batch:
        return self.batch.take(self.rows)


class Writer:
    def __init__(self, lock: Lock, memory: Memory | None = None) -> None:
        self.lock, self.session, self.generation = lock, lock.session, lock.generation
        self.memory = memory or Memory()
        self.memory.novelty.begin(lock)
        self.screened = False  # whether what is written is known to match nothing

    def changes(self, batch: Batch) -> Changes:
        ids = batch.column("id")
        keys = np.fromiter(map(hash, ids), np.int64, len(ids))
        doubtful = [ids[row] for row in self.memory.novelty.meet(keys).nonzero()[0].tolist()]
        return Changes.find(self.session, self.generation, batch, doubtful)

    def remove(self, ids: list[str]) -> int:
        removed = self._delete(ids)
        self._log(list(removed))
        self._release(list(removed.values()), np.empty(0, np.int64))
        return len(removed)

    def write(self, batch: Batch, replaced: list[str]) -> None:
        if not len(batch):
            return
        (sketches, record_rows, sketch_rows), ids = batch.prepared(self.generation.settings), batch.column("id")
        old, known = self._delete(replaced), self._find(sketches)
        history = batch.history or self._history(batch, old)
        record_rows.fill(generation=np.full(len(batch), self.generation.id, np.int32))
        record_rows.fill(**{name: values for name, values in history._asdict().items() if values is not None})
        # A document that keeps its sketch changes no cluster, and neither does a blank one.
        arriving = sketches.of_document != BLANK
        if old:
            before = np.array([old[key].sketch if key in old else -1 for key in ids])
            staying = before == self._of_documents(sketches, known)
            arriving &= ~staying
            departed = [old[ids[row]] for row in ((before >= 0) & ~staying).nonzero()[0].tolist()]
            # Clusters are recounted from the stored documents, so these go back first.
            self._copy_records(record_rows, before, staying)
            known[among(known, self._release(departed, distinct(before[staying])))] = _UNSTORED
        else:
            staying = np.zeros(len(batch), bool)
        fresh = known == _UNSTORED
        known[fresh] = self.lock.new_ids(int(fresh.sum()))
        buckets = sketches.buckets if fresh.all() else sketches.buckets.keep(fresh[sketches.buckets.nodes])
        buckets = Buckets(buckets.keys | self.generation.tag, buckets.nodes)
        # The server's longest job goes first, while the reading thread has the most use for the interpreter.
        # Its rows are sorted, and walk the index once instead of jumping about in it.
        copy_bands = partial(bulk.copy, self.session, "bands", hash=buckets.keys, sketch=known[buckets.nodes])
        hashes = buckets.keys[changes(buckets.keys)]
        probes = hashes[self.memory.novelty.meet_last(hashes, meanwhile=copy_bands)]
        self._copy_sketches(sketches, sketch_rows, known, fresh)
        linker = self._link(sketches, known, fresh, buckets, probes)
        self._cluster(linker, ids, sketches.of_document, fresh, history.ordinal, arriving)
        self._copy_records(record_rows, self._of_documents(sketches, known), ~staying)
        self._log(ids)

    def _of_documents(self, sketches: Sketches, ids: Array) -> Array:
        result: Array = np.append(ids, self.generation.blank)[sketches.of_document]  # BLANK is the last
        return result

    def _delete(self, ids: list[str]) -> dict[str, Stored]:
        rows = self.session.rows(SQL.delete_records, generation=self.generation.id, ids=ids) if ids else []
        self.lock.documents -= len(rows)
        return {row[0]: Stored(*row[1:]) for row in rows}

    def _find(self, sketches: Sketches) -> Array:
        """The id under which each sketch is stored already."""
        keys = np.frombuffer(b"".join(sketches.digests), np.int64)[::2].copy()
        doubtful = [sketches.digests[row] for row in self.memory.novelty.meet(keys).nonzero()[0].tolist()]
        if not doubtful:
            return np.full(len(keys), _UNSTORED)
        found = dict(self.session.rows(SQL.sketches, digests=wire.uuids(doubtful), generation=self.generation.id))
        return np.array([found.get(digest, _UNSTORED) for digest in sketches.digests], np.int64)

    def _history(self, batch: Batch, old: dict[str, Stored]) -> History:
        now = wire.read_times([self.lock.now]).repeat(len(batch))
        ordinals, added_at = self.lock.new_ordinals(len(batch)), now.copy()
        if old:
            rows, versions = zip(
                *((row, old[key]) for row, key in enumerate(batch.column("id")) if key in old), strict=True
            )
            ordinals[list(rows)] = [version.ordinal for version in versions]
            added_at[list(rows)] = wire.read_times([version.added_at for version in versions])
        return History(ordinals, added_at, now)

    def _release(self, departed: list[Stored], in_use: Array) -> Array:
        """After documents were deleted: drop the sketches that they leave unused, and return those ids."""
        sketches, ordinals = np.array([row[:2] for row in departed], np.int64).reshape(-1, 2).T
        suspects = distinct(sketches[(sketches != self.generation.blank) & ~among(sketches, in_use)])
        groups = [suspects] if len(suspects) else []
        if groups and self.generation.settings.passages:  # their fingerprints come back, and may be many
            suspects, sizes = self.session.integers(SQL.fingerprint_bytes, ids=suspects)
            groups = [suspects[part] for part in slices(sizes, PAGE_BYTES)]
        orphans = distinct(np.concatenate([NOTHING, *map(self._delete_unused, groups)]))
        splitting.depart(self.lock, sketches, ordinals, orphans)
        return orphans

    def _delete_unused(self, suspects: Array) -> Array:
        rows = self.session.rows(SQL.delete_unused, ids=suspects)
        orphans, banding = np.array([row[0] for row in rows], np.int64), self.generation.settings.banding
        if rows:
            hashes = banding.hash_signatures(wire.read_arrays([row[1] for row in rows]).values) | self.generation.tag
            self._delete_hashes(SQL.delete_bands, hashes.ravel(), orphans.repeat(banding.bands))
            prints = wire.read_arrays([row[2] or b"" for row in rows], 8)
            self._delete_hashes(
                SQL.delete_fingerprints, prints.values | self.generation.tag, orphans.repeat(prints.sizes)
            )
            crowds.depart(self.session, self.generation, distinct(hashes), np.sort(orphans))
        return orphans

    def _delete_hashes(self, statement: str, hashes: Array, sketches: Array) -> None:
        if len(hashes):
            order = hashes.argsort()
            self.session.run(statement, hashes=hashes[order], sketches=sketches[order])

    def _link(self, sketches: Sketches, ids: Array, fresh: Array, buckets: Buckets, probes: Array) -> Linker:
        keys, merges = ids.copy(), Merges()
        keys[~fresh] = clusters.keys(self.session, ids[~fresh])
        merges.join(ids[sketches.links], keys[sketches.links])
        last = int(ids[fresh].min()) - 1 if fresh.any() else self.generation.span["last"]
        linker = Linker(
            self.session,
            self.generation,
            merges,
            ids,
            keys,
            sketches.sets,
            buckets,
            probes,
            last,
            self.memory.cache,
            isolated=self.screened,
        )
        crowds.save(self.session, self.generation, linker.link())
        return linker

    def _cluster(
        self, linker: Linker, names: list[str], of_document: Array, fresh: Array, ordinals: Array, arriving: Array
    ) -> None:
        ids, keys, merges = linker.ids, linker.keys, linker.merges
        # Most documents are alone with a new sketch that matches nothing, and need no bookkeeping.
        rows = arriving.nonzero()[0]
        involved = ~fresh | (np.bincount(of_document[rows], minlength=len(ids)) > 1)
        involved |= among(ids, np.array(sorted(merges.key_of), np.int64))
        rows = rows[involved[of_document[rows]]]
        rows = rows[ordinals[rows].argsort()]
        touched, firsts, counts = np.unique(keys[of_document[rows]], return_index=True, return_counts=True)
        oldest = rows[firsts]
        arrived = map(Component, counts.tolist(), ordinals[oldest].tolist(), map(names.__getitem__, oldest.tolist()))
        clusters.merge(self.lock, merges, dict(zip(touched.tolist(), arrived, strict=True)), ids[fresh])

    def _copy_records(self, rows: wire.Rows, sketches: Array, chosen: Array) -> None:
        rows.fill(sketch=sketches)
        bulk.copy_rows(self.session, "records", rows, chosen)
        self.lock.documents += int(chosen.sum())

    def _copy_sketches(self, sketches: Sketches, rows: wire.Rows, ids: Array, fresh: Array) -> None:
        rows.fill(id=ids)
        bulk.copy_rows(self.session, "sketches", rows, fresh)
        if sketches.fingerprints is not None:
            prints = Buckets(sketches.fingerprints.values, sketches.fingerprints.owners())
            prints = (prints if fresh.all() else prints.keep(fresh[prints.nodes])).by_key()
            bulk.copy(self.session, "fingerprints", hash=prints.keys | self.generation.tag, sketch=ids[prints.nodes])

    def _log(self, ids: list[str]) -> None:
        if self.generation.successor and ids:
            self.session.run(SQL.log, generation=self.generation.successor, ids=ids)
