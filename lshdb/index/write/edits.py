"""The records of a batch that replace a stored document, as ``skip_duplicates`` judges them.

An edit is refused only for a document that is older than the edited one, and that the stored version does not match
already. Otherwise an original could not be corrected once it had been copied. ``lshdb._original_of`` has the same rule.
"""

from collections.abc import Iterator

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.write.batches import Batch
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import Array, distinct
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import BLANK

SQL = Statements(__file__)


class Edits:
    """The edits that change a shingle set, numbered in the batch's order.

    Each has two *versions*. With ``count`` edits, version ``n`` is the stored set of edit ``n``, and version
    ``count + n`` its new set. If ``ids`` is empty there are no such edits, and the methods must not be called.
    """

    def __init__(self, lock: Lock, batch: Batch, replaced: list[str]) -> None:
        self._session, self._settings = lock.session, lock.generation.settings
        self._sets, sketches = batch.sets(self._settings), batch.prepared(self._settings).sketches
        found = lock.session.rows(SQL.stored, ids=replaced, generation=lock.generation.id) if replaced else []
        stored = {key: (sketch, ordinal) for key, sketch, ordinal in found}
        digests = reading.digests(lock.session, np.array([row[1] for row in found], np.int64)) if found else {}
        ids = batch.column("id")
        self.is_edit = np.fromiter((key in stored for key in ids), bool, len(ids))
        # An edit that keeps its set, such as one of the metadata, adds no match. It always passes.
        self.keeps_its_set = np.zeros(len(ids), bool)
        for row in (self.is_edit & (sketches.of_document != BLANK)).nonzero()[0].tolist():
            self.keeps_its_set[row] = digests.get(stored[ids[row]][0]) == sketches.digests[sketches.of_document[row]]
        self._rows = (self.is_edit & ~self.keeps_its_set).nonzero()[0]
        self.ids: list[str] = [ids[row] for row in self._rows.tolist()]
        old_sketches, self._ordinals = np.array([stored[key] for key in self.ids], np.int64).reshape(-1, 2).T
        if self.ids:
            self._versions = Sets.stack([reading.sets(lock.session, old_sketches), self._sets.take(self._rows)])
        # A version is an original for the records between two rows: after the first, and before the second.
        self._after, self._before = np.empty(0, np.int64), np.empty(0, np.int64)

    def stored_may_refuse(self, edges: Edges, ordinals: dict[int, int], cache: LoadCache) -> Array:
        """For each match of a record with a stored sketch, whether that sketch may refuse the record.

        ``ordinals`` has that of each sketch's oldest document. No match may be of a record that keeps its set.
        """
        may_refuse = ~self.is_edit[edges.first]
        places = (~may_refuse).nonzero()[0]
        edits, sketches = self._rows.searchsorted(edges.first[places]), edges.second[places]
        is_older = np.array([ordinals[sketch] for sketch in sketches.tolist()], np.int64) < self._ordinals[edits]
        if is_older.any():
            older = distinct(sketches[is_older])
            sets, others = cache.sets.get(self._session, older), older.searchsorted(sketches[is_older])
            may_refuse[places[is_older]] = ~self._matched_before(edits[is_older], sets, others)
        return may_refuse

    def judge(self, refused_rows: set[int], passing: set[str], will_pass: Array) -> list[tuple[int, str, float]]:
        """The edits that duplicate another edited document, besides those that are refused already.

        Only a version that passes the gate's filter (``where``) counts as an original. ``passing`` has the ids whose
        stored version does. ``will_pass`` is a bool for each record of the batch, and says so for its new version.
        """
        count, rows, end = len(self.ids), self._rows, len(self._sets)
        is_passing = np.array([key in passing for key in self.ids])
        # At first every edit is taken to be accepted: its stored version stands up to its row, and its new one from
        # there on. A refusal changes that for later rows only. A version that stands after ``end`` never stands.
        stored_after = np.where(is_passing, -1, end)
        new_after = np.where(will_pass[rows], rows, end)
        self._after = np.append(stored_after, new_after)
        self._before = np.append(rows, np.full(count, end))
        matches, found = self._possible_originals(), []
        for edit, row in enumerate(rows.tolist()):
            if row not in refused_rows:
                standing = (match for match in matches.get(edit, ()) if self._stands(match[0], row))
                if (first := next(standing, None)) is None:
                    continue
                found.append((row, self.ids[first[0] % count], first[1]))
            self._before[edit], self._after[count + edit] = end, end  # the stored version stays
        return found

    def originals_for(self, wanted: Array) -> Iterator[tuple[int, str, float]]:
        """After ``judge``: the wanted records that duplicate an edited document. They are cleared in ``wanted``.

        The versions are tried a few at a time, since in a hot bucket the first few settle nearly every record.
        """
        versions, size = (self._after < self._before - 1).nonzero()[0], 4
        versions = versions[(self._after - self._before)[versions].argsort(kind="stable")]  # the longest standing first
        while len(versions) and len(rows := wanted.nonzero()[0]):
            block, versions, size = versions[:size], versions[size:], size * 4
            for edges in self._matches(self._sets.take(rows), self._versions.take(block)):
                pairs = zip(rows[edges.first].tolist(), block[edges.second].tolist(), edges.similarity, strict=True)
                for row, version, similarity in pairs:
                    if wanted[row] and self._stands(version, row):
                        wanted[row] = False
                        yield row, self.ids[version % len(self.ids)], float(similarity)

    def _stands(self, version: int, row: int) -> bool:
        return bool(self._after[version] < row < self._before[version])

    def _possible_originals(self) -> dict[int, list[tuple[int, float]]]:
        """For each edit, the versions that would refuse it if they stood at its turn, with their similarity."""
        matches: dict[int, list[tuple[int, float]]] = {}
        for edges in self._matches(self._sets.take(self._rows), self._versions):
            edges = edges.keep(self._ordinals[edges.second % len(self.ids)] < self._ordinals[edges.first])
            edges = edges.keep(~self._matched_before(edges.first, self._versions, edges.second))
            for edit, version, similarity in zip(*(column.tolist() for column in edges), strict=True):
                matches.setdefault(edit, []).append((version, similarity))
        return matches

    def _matches(self, sets: Sets, others: Sets) -> Iterator[Edges]:
        """Those that the bands find. An edge leads from a row of ``sets`` to one of ``others``."""
        both, banding = Sets.stack([sets, others]), self._settings.banding
        buckets = Buckets.of_bands(banding.hash_sets(both))
        buckets = buckets.keep(both.shingles.sizes[buckets.nodes] > 0)
        for edges in banded_edges(Graph(both, self._settings.threshold, banding, len(sets)), buckets):
            yield edges._replace(second=edges.second - len(sets))

    def _matched_before(self, edits: Array, sets: Sets, others: Array) -> Array:
        """For pairs of an edit and a row of ``sets``: whether the edit's stored version matches that row."""
        count = len(self.ids)
        both = Sets.stack([self._versions.take(np.arange(count)), sets])
        edges = Graph(both, self._settings.threshold, self._settings.banding).verify(edits, others + count)
        return np.isin(edits * len(both) + others + count, edges.first * len(both) + edges.second)
