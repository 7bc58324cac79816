"""Compares everything that is derived from the documents with what they would give afresh."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from xxhash import xxh3_64_digest

from lshdb.entries import as_content
from lshdb.results import Problem
from lshdb.sketch.components import Forest
from lshdb.sketch.graph import Graph
from lshdb.sketch.minhash import signatures
from lshdb.sketch.ragged import Array, Ragged, among, distinct
from lshdb.sketch.shingles import shingle
from lshdb.sketch.sketches import digests
from lshdb.sketch.winnowing import fingerprints
from lshdb.store import clusters, generations, reading, rebuilding, wire
from lshdb.store.connections import Connections
from lshdb.store.generations import Generation, Lock
from lshdb.store.linking import relinker
from lshdb.store.queries import Queries
from lshdb.store.session import Session

SQL = Queries("checking")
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
_LOST, _GARBLED = "missing sketches", "wrong shingle sets"


def check(connections: Connections, name: str, repair: bool, progress: Callable[[int], None]) -> list[Problem]:
    with connections.session() as session:
        with session.reading():
            generation = generations.live(session, name)
            damage = _Inspection(session, generation, progress).run()
        if not (damage and repair):
            return [Problem(name, kind, count) for kind, count in damage.items()]
        with generations.locked(session, name) as lock:
            _gather(lock)
    rebuilding.rebuild(connections, name, {}, lambda count: None, from_text=True)
    # Without the text a set cannot be made again: only adding its documents anew mends them.
    beyond = () if generation.settings.store_text else (_LOST, _GARBLED)
    return [Problem(name, kind, count, kind not in beyond) for kind, count in damage.items()]


class _Inspection:
    """Run it in one snapshot. ``damage`` counts what was found, by kind."""

    def __init__(self, session: Session, generation: Generation, progress: Callable[[int], None]) -> None:
        self._session, self._generation, self._settings = session, generation, generation.settings
        self._progress, self._components_seen = progress, 0
        self.damage: Counter[str] = Counter()

    def run(self) -> Counter[str]:
        self._documents()
        present = self._sketches()
        self._clusters()
        self._crowds()
        with self._session.scanning():
            self._totals(present)
        return +self.damage

    def _totals(self, present: dict[str, int]) -> None:
        session, generation = self._session, self._generation
        for kind, statement in _COUNTED.items():
            self.damage[kind] += session.value(getattr(SQL, statement), generation=generation.id, **generation.span)
        for table, count in present.items():
            self.damage[f"stray {table}"] += session.value(SQL.rows.format(table=table), **generation.span) - count
        stored = session.value(SQL.components, **generation.span)
        self.damage["stray clusters"] += stored - self._components_seen
        serial, ordinal = session.rows(SQL.counters, generation=generation.id)[0]
        highest = [session.value(statement, **generation.span) or 0 for statement in SQL.highest.split(";")]
        self.damage["wrong counters"] += highest[0] >= ordinal or max(highest[1:]) >= generation.blank + serial

    def _documents(self) -> None:
        settings, count = self._settings, 0
        for records in reading.all_records(self._session, self._generation):
            ids = np.array([record.sketch for record in records], np.int64)
            stored = reading.digests(self._session, ids)
            missing = ~among(ids, np.array(sorted(stored), np.int64)) & (ids != self._generation.blank)
            self.damage[_LOST] += int(missing.sum())
            if settings.store_text:
                contents, bodies = zip(
                    *(as_content(record.content(settings), settings.unit) for record in records), strict=True
                )
                sets = shingle(contents, settings.unit, settings.shingle_size)
                names = digests(sets, fingerprints(contents, settings.min_words) if settings.min_words else None)
                for record, name, size, body, lost in zip(
                    records, names, sets.shingles.sizes, bodies, missing, strict=True
                ):
                    wrong = (
                        stored.get(record.sketch) != (name if size else None)
                        or xxh3_64_digest(body) != record.digest[:8]
                    )
                    self.damage["documents that differ from their sketch"] += bool(wrong and not lost)
            count += len(records)
            self._progress(len(records))
        self.damage["wrong document count"] += count != self._generation.documents

    def _sketches(self) -> dict[str, int]:
        """Return how many of the rows that should exist do."""
        session, generation, banding = self._session, self._generation, self._settings.banding
        present = {"bands": 0, "fingerprints": 0}
        for ids, sets in reading.all_sets(session, generation):
            rows = sorted(session.rows(SQL.sketches, ids=ids))
            stored = wire.read_arrays([row[2] for row in rows]).as_bytes()
            prints = wire.read_arrays([row[3] or b"" for row in rows], 8)
            signature = signatures(sets.shingles, banding.num_perm)
            self.damage["wrong signatures"] += sum(a.tobytes() != b for a, b in zip(signature, stored, strict=True))
            self.damage[_GARBLED] += sum(row[1] != name for row, name in zip(rows, digests(sets, prints), strict=True))
            bands = Ragged(banding.hash_signatures(signature).ravel(), np.arange(len(ids) + 1) * banding.bands)
            for table, hashes in [("bands", bands), ("fingerprints", prints)]:
                found = self._count_present(table, hashes.values | generation.tag, ids.repeat(hashes.sizes))
                self.damage[f"missing {table}"] += len(hashes.values) - found
                present[table] += found
            linker = relinker(session, generation, ids, sets)
            linker.link()
            self.damage["pairs in different clusters"] += len(linker.merges.links)
        return present

    def _count_present(self, table: str, hashes: Array, sketches: Array) -> int:
        order = hashes.argsort()
        return int(self._session.value(SQL.present.format(table=table), hashes=hashes[order], sketches=sketches[order]))

    def _clusters(self) -> None:
        session, settings = self._session, self._settings
        for sketches, cluster in reading.cluster_groups(session, self._generation):
            order = sketches.argsort()
            sketches, cluster, ids = sketches[order], cluster[order], distinct(cluster)
            stored, counted = clusters.components(session, ids), clusters.count(session, ids)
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
            forest.join(edges.first, edges.second)
            self.damage["clusters that do not hold together"] += len(distinct(forest.labels)) - len(ids)

    def _crowds(self) -> None:
        session, generation = self._session, self._generation
        for key, delegate, outsiders in session.rows(SQL.crowds, generation=generation.id):
            sketches = session.integers(SQL.bucket, hash=key, **generation.span)[0]
            insiders = sketches[~np.isin(sketches, outsiders)]
            self.damage["wrong crowds"] += (
                delegate not in insiders or len(distinct(clusters.keys(session, insiders))) > 1
            )


def strays(session: Session, delete: bool = False) -> int:
    """Count, or delete, the rows that belong to no generation or lie outside their own generation's range."""
    if delete:
        session.run(SQL.stop_changes)
    known = session.integers(SQL.generations)[0]
    total = 0
    for line in SQL.strays.splitlines():
        statement = line.rstrip(";").format(action="DELETE" if delete else "SELECT count(*)")
        total += session.run(statement, known=known) if delete else session.value(statement, known=known)
    return total


def _gather(lock: Lock) -> None:
    """Before a repairing rebuild: bring every document back to where the rebuild looks for it."""
    session, generation = lock.session, lock.generation
    for row in session.column(SQL.take_misplaced, generation=generation.id, **generation.span):
        session.run(SQL.put_back, row=row, **generation.span)
    highest = session.value(SQL.highest.split(";")[0], **generation.span) or 0
    lock.next_ordinal = max(lock.next_ordinal, highest + 1)
