"""stats, rebuild, check and vacuum."""

import threading

import psycopg
import pytest

import lshdb
from tests import oracle

TEXTS = oracle.texts(80, seed=5)
FIRST = "(SELECT min(sketch) FROM lshdb.members)"
LONER = "(SELECT min(id) FROM lshdb.sketches WHERE id NOT IN (SELECT sketch FROM lshdb.members))"
DAMAGE = {
    "missing bands": f"DELETE FROM lshdb.pending_postings WHERE sketch = {FIRST} AND key > 0",
    "stray bands": f"INSERT INTO lshdb.pending_postings SELECT hash + 1, sketch, sketch FROM lshdb.bands "
    f"WHERE sketch = {FIRST}",
    "missing fingerprints": f"DELETE FROM lshdb.pending_postings WHERE sketch = {FIRST} AND key < 0",
    "stray fingerprints": f"INSERT INTO lshdb.pending_postings SELECT ~hash, sketch, sketch FROM lshdb.bands "
    f"WHERE sketch = {FIRST}",
    "missing sketches": f"DELETE FROM lshdb.sketches WHERE id = {FIRST}",
    "stray sketches": f"INSERT INTO lshdb.sketches SELECT id + 9999, digest, signature, confirm, shingles "
    f"FROM lshdb.sketches WHERE id = {FIRST}",
    "wrong signatures": f"UPDATE lshdb.sketches SET signature[1] = NULL WHERE id = {FIRST}",
    "wrong shingle sets": f"UPDATE lshdb.sketches SET shingles = array_remove(shingles, shingles[1]) "
    f"WHERE id = {FIRST}",
    "documents that differ from their sketch": f"UPDATE lshdb.records SET sketch = {LONER} WHERE id = 'd0'",
    "misplaced documents": "UPDATE lshdb.records SET sketch = 5 WHERE id = 'd0'",
    "wrong document count": "UPDATE lshdb.generations SET documents = 3",
    "wrong counters": "UPDATE lshdb.generations SET next_serial = 2, next_ordinal = 2",
    "pairs in different clusters": "TRUNCATE lshdb.members, lshdb.links, lshdb.components",
    "clusters that do not hold together": "UPDATE lshdb.members SET cluster = (SELECT min(id) FROM lshdb.components)",
    "wrong cluster sizes or names": "UPDATE lshdb.components SET size = size + 1",
    "wrong pairs": "UPDATE lshdb.components SET partner = name, similarity = 0.9",
    "stray clusters": "INSERT INTO lshdb.components SELECT id + 9999, size, oldest, name FROM lshdb.components",
    "stray cluster members": f"INSERT INTO lshdb.members SELECT sketch + 9999, cluster "
    f"FROM lshdb.members WHERE sketch = {FIRST}",
    "unclustered copies": "DELETE FROM lshdb.members",
    "false links": f"INSERT INTO lshdb.links SELECT {FIRST}, {LONER}",
    "stray links": f"INSERT INTO lshdb.links SELECT {LONER}, {FIRST}",
    "wrong hot buckets": f"INSERT INTO lshdb.hot_buckets SELECT hash, sketch >> 40, {LONER}, '{{}}' "
    f"FROM lshdb.bands WHERE sketch = {FIRST}",
    "rows of no collection": "INSERT INTO lshdb.pending_postings VALUES (1, 1, 1)",
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_and_repaired(db, sql, monkeypatch, kind):
    monkeypatch.setattr("lshdb.index.postings.store.WORTH_A_RUN", 10_000)
    texts = db.create("texts", passages=True)
    texts.add(TEXTS)
    before = oracle.state(texts), list(texts.clusters())
    assert db.check() == []
    if DAMAGE[kind].startswith("UPDATE lshdb.records"):  # Citus cannot update the column that places a row
        sketch = DAMAGE[kind].partition("sketch = ")[2].rpartition(" WHERE")[0]
        (row,) = sql(
            f"SELECT (to_jsonb(r) || jsonb_build_object('sketch', {sketch}))::text FROM lshdb.records r WHERE id = 'd0'"
        )
        sql("DELETE FROM lshdb.records WHERE id = 'd0'")
        sql("INSERT INTO lshdb.records SELECT * FROM jsonb_populate_record(NULL::lshdb.records, %s::jsonb)", *row)
    else:
        sql(DAMAGE[kind])
    assert kind in [problem.problem for problem in db.check()]
    assert all(problem.repaired for problem in db.check(repair=True))
    assert db.check() == []
    assert (oracle.state(texts), list(texts.clusters())) == before


def test_text_changed_by_hand_is_indexed_as_it_now_reads(db, sql):
    texts = db.create("texts")
    texts.add(TEXTS)
    sql("UPDATE lshdb.records SET text = 'quite other words' WHERE id = 'd0'")
    assert db.check(repair=True)
    assert texts.search("quite other words")[0].id == "d0"
    assert texts.add(TEXTS).updated == 1


def test_a_lost_set_without_its_text_is_mended_by_adding_it_again(db, sql):
    texts = db.create("texts", store_text=False)
    texts.add(TEXTS)
    before = oracle.state(texts)
    sql(DAMAGE["wrong shingle sets"])
    assert not all(problem.repaired for problem in db.check(repair=True))
    assert texts.add(TEXTS).updated >= 1
    assert oracle.state(texts) == before


def test_rebuild_keeps_order_and_times_and_needs_no_text(db, sql):
    texts = db.create("texts", store_text=False)
    texts.add(TEXTS)
    times = "SELECT id, added_at, updated_at FROM lshdb.documents ORDER BY id"
    before = sql(times)
    assert texts.rebuild(threshold=0.5).threshold == 0.5
    assert oracle.scores(texts.pairs()) == oracle.true_pairs(
        {key: oracle.word_shingles(text) for key, text in TEXTS.items()}, 0.5
    )
    assert sql(times) == before
    assert texts.add(TEXTS).unchanged == len(TEXTS)
    with pytest.raises(lshdb.UsageError, match="does not store its text"):
        texts.rebuild(shingle_size=2)


def test_an_interrupted_rebuild_leaves_the_old_index_and_nothing_else(db, sql):
    texts = db.create("texts")
    texts.add(TEXTS)
    before = oracle.state(texts), sql("SELECT count(*) FROM lshdb.pending_postings")

    def interrupt(*_):
        with pytest.raises(lshdb.LshdbError, match="being rebuilt"):
            texts.rebuild()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        texts.rebuild(threshold=0.5, progress=interrupt)
    assert (oracle.state(texts), sql("SELECT count(*) FROM lshdb.pending_postings")) == before
    assert sql("SELECT state, successor FROM lshdb.generations") == [("live", None)]


def test_stats_counts_documents_sets_and_clusters(db):
    texts = db.create("texts")
    texts.add(
        {"a": oracle.sentence(1), "b": oracle.sentence(1), "c": oracle.sentence(1, 41), "d": "other words", "e": ""}
    )
    stats = texts.stats()
    assert stats[1:8] == (5, 3, 1, 1, 3, 3, 0.4)
    assert stats.hottest_buckets[0] == 2
    assert stats.bytes_per_document == sum(stats.table_bytes.values()) // 5 > 0


def test_size_returns_after_ten_turnovers(empty_url):
    with lshdb.connect(empty_url) as db:
        texts = db.create("texts")

        def load(turn):
            texts.sync({f"{turn}-{key}": text for key, text in oracle.texts(2000, seed=turn).items()}, force=True)

        load(0)
        db.vacuum()
        fresh = texts.stats().bytes_per_document
        for turn in range(1, 11):
            load(turn)
        before = oracle.state(texts)
        assert texts.stats().bytes_per_document > 2 * fresh
        db.vacuum()
        assert texts.stats().bytes_per_document < 1.5 * fresh
        assert oracle.state(texts) == before
        assert db.check() == []


def test_vacuum_outlasts_a_brief_snapshot(empty_url):
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url) as reader:
        texts = db.create("texts")
        texts.add({number: oracle.sentence(number) for number in range(3000)})
        fresh = texts.stats().bytes_per_document
        texts.remove(range(2400))
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        ending = threading.Timer(2, reader.rollback)
        ending.start()
        db.vacuum()
        ending.join()
        assert texts.stats().bytes_per_document < 2 * fresh
