"""Compares everything that is derived from the documents with what they would give afresh."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from lshdb.index import generations, reading
from lshdb.index.admin import integrity, rebuilding
from lshdb.index.admin.posting_check import PostingCheck
from lshdb.index.clusters import couples, membership
from lshdb.index.clusters.linking import Linkable, Linker
from lshdb.index.follow import queue
from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import store
from lshdb.index.postings.deriving import Derived
from lshdb.index.postings.packing import BANDS, FINGERPRINTS, KINDS, SLOT_BITS
from lshdb.index.write.batches import Batch
from lshdb.postgres import wire
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import AWAITING_SOURCE, Problem
from lshdb.schema import indexes
from lshdb.sketch.arrays.ragged import Array, among, distinct
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests, set_hashes

SQL = Statements(__file__)
# Statements that count one kind of damage each.
_COUNTED = {
    "stray sketches": "stray_sketches",
    "repeated sketches": "repeated_sketches",
    "repeated ids": "repeated_ids",
    "misplaced documents": "misplaced_documents",
    "stray cluster members": "stray_members",
    "unclustered copies": "unclustered_copies",
    "stray links": "stray_links",
}
_LOST, _GARBLED, _DRIFTED = "missing sketches", "wrong shingle sets", "documents that differ from their row"
_IDS_NAMED = 100
_GENERATION_OF = {
    **dict.fromkeys(["records", "crowds", "runs"], "generation"),
    **dict.fromkeys(["sketches", "components"], "id >> 40"),
    **dict.fromkeys(["removed", "members", "links"], "sketch >> 40"),
    "loose_postings": "place >> 40",
}


def check(connections: Connections, name: str, repair: bool, progress: Callable[[int], None]) -> list[Problem]:
    """A repair builds the index again from the documents. What it cannot bring back is reported as unrepaired."""
    with connections.session() as session:
        found = _inspect(session, name, progress)
        if not (found and repair):
            return found
        if any(problem.problem != AWAITING_SOURCE for problem in found):
            with generations.locked(session, name) as lock:
                _gather(lock)
            rebuilding.rebuild(connections, name, {}, lambda count: None, from_text=True)
        if follow := generations.live(session, name).follow:
            queue.request_resync(session, follow)
            while queue.apply_some(session, name, follow):
                pass
        left = _inspect(session, name, lambda count: None)
    return [problem._replace(repaired=True) for problem in found if not _remains(problem, left)] + left


def check_indexes(session: Session, repair: bool) -> list[Problem]:
    """All collections share the indexes. It fails, and says what to do, if intarray cannot be reached."""
    session.run(SQL.reach_intarray)
    missing = indexes.missing(session)
    for statements in missing.values() if repair else ():
        indexes.create(session, statements)
    return [Problem(None, f"missing index {name}", 1, repair) for name in missing]


def _remains(problem: Problem, left: list[Problem]) -> bool:
    """What only the source can restore is known by another name after a repair."""
    kinds = {other.problem for other in left}
    lasting = (integrity.ALTERED_TEXT, integrity.ALTERED_METADATA, _LOST, _GARBLED)
    return problem.problem in kinds or (AWAITING_SOURCE in kinds and problem.problem in lasting)


def _inspect(session: Session, name: str, progress: Callable[[int], None]) -> list[Problem]:
    with session.transactions.reading():
        inspection = _Inspection(session, generations.live(session, name), progress)
        return [
            Problem(name, kind, count, ids=inspection.ids.get(kind, [])) for kind, count in inspection.run().items()
        ]


class _Inspection:
    """Run it in one snapshot. ``damage`` counts what was found, by kind."""

    def __init__(self, session: Session, generation: Generation, progress: Callable[[int], None]) -> None:
        self._session, self._generation, self._settings = session, generation, generation.settings
        self._progress, self._components_seen, self._sketches_seen = progress, 0, 0
        self._kinds = {BANDS: "bands", FINGERPRINTS: "fingerprints" if self._settings.passages else "shingle postings"}
        self.damage: Counter[str] = Counter()
        self.ids: dict[str, list[str]] = {}  # the first documents of each kind

    def run(self) -> Counter[str]:
        self._documents()
        self._sketches(check := PostingCheck(self._session, self._generation))
        self._postings(check)
        self._clusters()
        self._crowds()
        with self._session.transactions.scanning():
            self._totals()
        for key in queue.drifted(self._session, self._generation):
            self._note(_DRIFTED, key)
        return +self.damage

    def _note(self, kind: str, key: str) -> None:
        self.damage[kind] += 1
        if self.damage[kind] <= _IDS_NAMED:
            self.ids.setdefault(kind, []).append(key)

    def _totals(self) -> None:
        session, generation = self._session, self._generation
        for kind, statement in _COUNTED.items():
            self.damage[kind] += session.value(getattr(SQL, statement), generation=generation.id, **generation.span)
        stored = session.value(SQL.components, **generation.span)
        self.damage["stray clusters"] += stored - self._components_seen
        serial, ordinal, sketches = generations.counters(session, generation)[:3]
        highest = [session.value(statement, **generation.span) or 0 for statement in SQL.highest.split(";")]
        self.damage["wrong counters"] += (
            highest[0] >= ordinal or highest[1] >= generation.blank + serial or sketches != self._sketches_seen
        )

    def _postings(self, check: PostingCheck) -> None:
        counters, present = generations.counters(self._session, self._generation), Counter[int]()
        self.damage["wrong counters"] += counters.loose < check.loose or counters.removed != len(check.gone)
        self.damage["garbled runs"] += check.garbled
        if check.is_balanced():
            return
        for *_, postings in self._as_they_should_be():
            for kind in KINDS:
                present[kind] += (found := sum(check.count_present(kind, piece) for piece in postings.pieces(kind)))
                self.damage[f"missing {self._kinds[kind]}"] += postings.size(kind) - found
        for kind, name in self._kinds.items():
            self.damage[f"stray {name}"] += check.stored[kind] - present[kind]

    def _documents(self) -> None:
        settings, count = self._settings, 0
        for records in reading.all_records(self._session, self._generation):
            ids = np.array([record.sketch for record in records], np.int64)
            stored = reading.digests(self._session, ids)
            missing = ~among(ids, np.array(sorted(stored), np.int64)) & (ids != self._generation.blank)
            entries = [record.entry(settings) for record in records]
            for record, entry, lost in zip(records, entries, missing, strict=True):
                if kind := _LOST if lost else integrity.alteration(record, entry, settings):
                    self._note(kind, record.id)
                elif settings.store_text and record.size != len(entry.content):
                    self._note("wrong sizes", record.id)
            if settings.store_text:
                batch = Batch(entries, [])
                batch.allow_lost_scopes(settings)
                sets = batch.sets(settings)
                names = digests(sets, batch.fingerprints(settings))
                for record, name, size, lost in zip(records, names, sets.shingles.sizes, missing, strict=True):
                    if not lost and stored.get(record.sketch) != (name if size else None):
                        self._note("documents that differ from their sketch", record.id)
            count += len(records)
            self._progress(len(records))
        self.damage["wrong document count"] += count != self._generation.documents

    def _sketches(self, check: PostingCheck) -> None:
        session = self._session
        for ids, sets, buckets, damage, postings in self._as_they_should_be():
            self.damage.update(damage)
            self._sketches_seen += len(ids)
            check.expect(postings)
            linker = Linker(session, self._generation, Linkable(ids, membership.keys(session, ids), sets, buckets))
            linker.relink(check.shared(distinct(buckets.keys)))
            self.damage["pairs in different clusters"] += len(linker.merges.links)

    def _as_they_should_be(self) -> Iterator[tuple[Array, Sets, Buckets, dict[str, int], Derived]]:
        """For each block of sketches: ids, sets, bands, the damage in their own rows, and their postings."""
        banding = self._settings.banding
        for ids, sets in reading.all_sets(self._session, self._generation):
            rows = sorted(self._session.rows(SQL.sketches, ids=ids))
            stored = wire.read_arrays([row[2] for row in rows]).as_bytes()
            prints = wire.read_arrays([row[3] or b"" for row in rows], np.int64)
            signature = signatures(sets.shingles, banding.num_perm, sets.weights)
            damage = {
                "wrong signatures": sum(a.tobytes() != b for a, b in zip(signature, stored, strict=True)),
                _GARBLED: sum(
                    row[1] not in (name, None) for row, name in zip(rows, digests(sets, prints), strict=True)
                ),
            }
            buckets = Buckets.in_key_order(in_scopes(banding.hash_signatures(signature), sets.scopes))
            indexed = sets if self._settings.containment else None
            yield ids, sets, buckets, damage, Derived.of(ids, buckets, set_hashes(sets), prints, indexed)

    def _clusters(self) -> None:
        session, settings = self._session, self._settings
        for sketches, cluster, owners in reading.cluster_groups(session, self._generation):
            order = sketches.argsort()
            sketches, cluster, ids = sketches[order], cluster[order], distinct(cluster)
            stored, counted = membership.components(session, ids), membership.count(session, ids)
            self._components_seen += len(stored)
            self.damage["wrong cluster sizes or names"] += sum(
                key not in counted or stored.get(key) != counted[key] or counted[key].size < 2 for key in ids.tolist()
            )
            links = session.integers(SQL.links, ids=sketches)
            first, second = sketches.searchsorted(links[:, among(links[1], sketches)])
            inside = cluster[first] == cluster[second]
            sets = reading.sets(session, sketches)
            graph = Graph(sets, settings.threshold, settings.banding)
            edges = graph.sharing_a_band(graph.verify(first[inside], second[inside]))
            self.damage["false links"] += links.shape[1] - len(edges.first)
            forest = Forest(np.arange(len(sketches)))
            forest.join(edges)
            self.damage["clusters that do not hold together"] += len(distinct(forest.labels)) - len(ids)
            self._couples(cluster, owners.take(order), edges)

    def _couples(self, cluster: Array, owners: reading.Owners, links: Edges) -> None:
        """``cluster`` and ``owners`` have a row for each sketch, which the verified links join."""
        similarity = dict(zip(cluster[links.first].tolist(), links.similarity.tolist(), strict=True))
        order = owners.ordinals.values.argsort()
        newest = dict(zip(cluster[owners.ordinals.owners()[order]].tolist(), owners.ids[order].tolist(), strict=True))
        self.damage["wrong pairs"] += sum(
            (partner, stored) != (newest.get(key), similarity.get(key, 1))
            for key, (_, partner, stored) in couples.among(self._session, distinct(cluster)).items()
        )

    def _crowds(self) -> None:
        session, generation = self._session, self._generation
        for key, delegate, outsiders in session.rows(SQL.crowds, generation=generation.id):
            sketches = store.find(session, generation, np.array([key])).nodes
            insiders = sketches[~np.isin(sketches, outsiders)]
            self.damage["wrong crowds"] += (
                delegate not in insiders or len(distinct(membership.keys(session, insiders))) > 1
            )


def strays(session: Session, delete: bool = False) -> int:
    """Count, or delete, the rows that belong to no generation or lie outside their own generation's range.

    A generation is committed before its rows, so it is looked for after them, and no lock is needed.
    """
    total, action = 0, "DELETE" if delete else "SELECT count(*)"
    for table, owner in _GENERATION_OF.items():
        misplaced = SQL.misplaced_hash if table == "loose_postings" else "false"
        used = np.array(session.column(SQL.owners_used.format(table=table, owner=owner)), np.int64)
        unknown = np.setdiff1d(used, session.integers(SQL.generations)[0])
        statement = SQL.strays.format(action=action, table=table, owner=owner, misplaced=misplaced)
        total += (session.run if delete else session.value)(statement, unknown=unknown)
    # A run is committed with its postings, and deleted with them.
    used = np.array(session.column(SQL.owners_used.format(table="postings", owner=f"slot >> {SLOT_BITS}")), np.int64)
    unknown = np.setdiff1d(used, session.integers(SQL.runs)[0])
    statement = SQL.strays.format(action=action, table="postings", owner=f"slot >> {SLOT_BITS}", misplaced="false")
    return total + int((session.run if delete else session.value)(statement, unknown=unknown))


def _gather(lock: Lock) -> None:
    """Before a repairing rebuild: bring every document back to where the rebuild looks for it."""
    session, generation = lock.session, lock.generation
    for row in session.column(SQL.take_misplaced, generation=generation.id, **generation.span):
        session.run(SQL.put_back, row=row, **generation.span)
    highest = session.value(SQL.highest.split(";")[0], **generation.span) or 0
    lock.next_ordinal = max(lock.next_ordinal, highest + 1)
