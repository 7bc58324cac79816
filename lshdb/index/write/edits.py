"""The records of a batch that replace a stored document, as ``skip_duplicates`` judges them.

An edit is refused only for a document that is older than the edited one, and that the stored version does not match
already. Otherwise an original could not be corrected once it had been copied. ``lshdb._original_of`` has the same rule.

The records are judged as if one at a time, in the batch's order. So an edited document counts as an original in its
stored version for the records before its edit, and in its new version for those after. A version is then said to
*stand* at that record's row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.write.batches import Batch
from lshdb.index.write.sparing import Different
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Bools, Int64s, distinct
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import BLANK

SQL = Statements(__file__)


class Found(NamedTuple):
    """A record that is a duplicate."""

    row: int  # in the batch
    original: str  # the id of the document that it duplicates
    similarity: float


class Edits:
    """The edits that change a shingle set, numbered in the batch's order.

    Each has two *versions*. With ``count`` edits, version ``n`` is the stored set of edit ``n``, and version
    ``count + n`` its new set. If ``ids`` is empty there are no such edits, and the methods must not be called.
    """

    def __init__(self, lock: Lock, batch: Batch, replaced: list[str], different: Different) -> None:
        self._different = different
        self._session = lock.session
        self._settings = lock.generation.settings
        self._sets = batch.sets(self._settings)
        ids = batch.column("id")
        self._batch_ids = ids
        found = lock.session.rows(SQL.stored, ids=replaced, generation=lock.generation.id) if replaced else []
        sketch_of = {key: sketch for key, sketch, _ in found}
        ordinal_of = {key: ordinal for key, _, ordinal in found}

        # These two have a value for each record of the batch.
        self.is_edit = np.fromiter((key in sketch_of for key in ids), bool, len(ids))
        self.keeps_its_set = self._keep_their_sets(batch, sketch_of)

        self._rows = (self.is_edit & ~self.keeps_its_set).nonzero()[0]
        self.ids: list[str] = [ids[row] for row in self._rows.tolist()]
        self._ordinals = np.array([ordinal_of[key] for key in self.ids], np.int64)
        if self.ids:
            stored_sets = reading.sets(lock.session, np.array([sketch_of[key] for key in self.ids], np.int64))
            self._versions = Sets.stack([stored_sets, self._sets.take(self._rows)])

        # Each version stands at the rows after the first of these and before the second. ``judge`` fills them in.
        self._stands_after: Int64s = NOTHING
        self._stands_before: Int64s = NOTHING

    def _keep_their_sets(self, batch: Batch, sketch_of: dict[str, int]) -> Bools:
        """An edit that keeps its set, such as one of the metadata, adds no match. It is never refused."""
        keeps = np.zeros(len(batch), bool)
        if sketch_of:
            sketches = batch.prepared(self._settings).sketches
            stored_digests = reading.digests(self._session, np.array(list(sketch_of.values()), np.int64))
            for row in (self.is_edit & (sketches.of_document != BLANK)).nonzero()[0].tolist():
                stored_digest = stored_digests.get(sketch_of[batch.entries[row].id])
                keeps[row] = stored_digest == sketches.digests[sketches.of_document[row]]
        return keeps

    def stored_may_refuse(self, edges: Edges, ordinals: Int64s, cache: LoadCache) -> Bools:
        """For each match of a record's row with a stored sketch, whether that sketch may refuse the record.

        ``ordinals`` has that of each match's document. No match may be of a record that keeps its set.
        """
        may_refuse = ~self.is_edit[edges.first]
        of_edits = (~may_refuse).nonzero()[0]
        edits = self._rows.searchsorted(edges.first[of_edits])
        sketches = edges.second[of_edits]
        is_older = ordinals[of_edits] < self._ordinals[edits]
        if is_older.any():
            older = distinct(sketches[is_older])
            sets = cache.sets.get(self._session, older)
            matched_before = self._matched_before(edits[is_older], sets, older.searchsorted(sketches[is_older]))
            may_refuse[of_edits[is_older]] = ~matched_before
        return may_refuse

    def judge(self, refused_rows: set[int], passing: set[str], will_pass: Bools) -> list[Found]:
        """The edits that duplicate another edited document, besides those that are refused already.

        Only a version that passes the user's conditions counts as an original. ``passing`` has the ids whose stored
        version does. ``will_pass`` has a value for each record of the batch, and says so for its new version.
        """
        count = len(self.ids)
        never = len(self._sets)  # No row comes after this.
        # Begin as if every edit were accepted. A refusal then changes what stands for the later rows only.
        stored_after = np.where([key in passing for key in self.ids], -1, never)
        new_after = np.where(will_pass[self._rows], self._rows, never)
        self._stands_after = np.append(stored_after, new_after)
        self._stands_before = np.append(self._rows, np.full(count, never))

        possible_originals = self._possible_originals()
        found = []
        for edit, row in enumerate(self._rows.tolist()):
            if row not in refused_rows:
                standing = (match for match in possible_originals.get(edit, ()) if self._may_refuse(match[0], row))
                first = next(standing, None)
                if first is None:
                    continue
                version, similarity = first
                found.append(Found(row, self._id_of(version), similarity))
            # The edit is refused, so its stored version goes on standing, and its new one never does.
            self._stands_before[edit] = never
            self._stands_after[count + edit] = never
        return found

    def originals_for(self, wanted: Bools) -> Iterator[Found]:
        """After ``judge``: the wanted records that duplicate an edited document. They are cleared in ``wanted``.

        The versions are tried a few at a time, those that stand longest first. In a family of near-copies the first
        few settle nearly every record.
        """
        rows_stood = self._stands_before - self._stands_after - 1
        versions = (rows_stood > 0).nonzero()[0]
        versions = versions[(-rows_stood[versions]).argsort(kind="stable")]
        size = 4
        while len(versions) and wanted.any():
            rows = wanted.nonzero()[0]
            tried = versions[:size]
            versions = versions[size:]
            size *= 4
            for edges in self._matches(self._sets.take(rows), self._versions.take(tried)):
                matches = zip(rows[edges.first].tolist(), tried[edges.second].tolist(), edges.similarity, strict=True)
                for row, version, similarity in matches:
                    if wanted[row] and self._may_refuse(version, row):
                        wanted[row] = False
                        yield Found(row, self._id_of(version), float(similarity))

    def _id_of(self, version: int) -> str:
        return self.ids[version % len(self.ids)]

    def _may_refuse(self, version: int, row: int) -> bool:
        """Whether the version stands at the row, and has not been judged different from its record."""
        if not self._stands_after[version] < row < self._stands_before[version]:
            return False
        key = self._batch_ids[row]
        other = self._id_of(version)
        is_judged_text = version < len(self.ids) or key in self._different.get(other, ())
        return not (is_judged_text and other in self._different.get(key, ()))

    def _possible_originals(self) -> dict[int, list[tuple[int, float]]]:
        """For each edit, the versions that would refuse it if they stood at its row, with their similarity."""
        matches: dict[int, list[tuple[int, float]]] = {}
        for edges in self._matches(self._sets.take(self._rows), self._versions):
            edges = edges.keep(self._ordinals[edges.second % len(self.ids)] < self._ordinals[edges.first])
            edges = edges.keep(~self._matched_before(edges.first, self._versions, edges.second))
            for edit, version, similarity in zip(*(column.tolist() for column in edges), strict=True):
                matches.setdefault(edit, []).append((version, similarity))
        return matches

    def _matches(self, sets: Sets, others: Sets) -> Iterator[Edges]:
        """Those that the bands find. An edge leads from a row of ``sets`` to one of ``others``."""
        both = Sets.stack([sets, others])
        banding = self._settings.banding
        buckets = Buckets.of_bands(banding.hash_sets(both))
        buckets = buckets.keep(both.shingles.sizes[buckets.nodes] > 0)
        for edges in banded_edges(Graph(both, self._settings.threshold, banding, len(sets)), buckets):
            yield edges._replace(second=edges.second - len(sets))

    def _matched_before(self, edits: Int64s, sets: Sets, rows: Int64s) -> Bools:
        """For pairs of an edit and a row of ``sets``: whether the edit's stored version matches that row."""
        count = len(self.ids)
        both = Sets.stack([self._versions.take(np.arange(count)), sets])
        others = rows + count
        matches = Graph(both, self._settings.threshold, self._settings.banding).verify(edits, others)
        # A pair is compared as one number.
        return np.isin(edits * len(both) + others, matches.first * len(both) + matches.second)
