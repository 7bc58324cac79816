"""Runs: their format, their merges, and what a kill or damage leaves of them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lshdb
from lshdb.index import generations
from lshdb.index.postings import bloom, merging, probing, runs, store
from lshdb.index.postings.bloom_cache import BloomCache
from lshdb.index.postings.deriving import Derived
from lshdb.index.postings.packing import BANDS, Postings, Run
from lshdb.index.postings.probing import PostingCache
from lshdb.index.write import writing
from lshdb.schema import revisions
from lshdb.sketch.banding import keys_of
from tests import oracle
from tests.fixtures.make import answers
from tests.fixtures.test_releases import MASK, M, mix
from tests.servers import postgres

TEXTS = oracle.texts(120, seed=3)
SETS = {key: oracle.word_shingles(text) for key, text in TEXTS.items()}
EDGES = [0, 1, 2**24 - 1, 2**24, 2**47, 2**48 - 1]


def live_runs(sql):
    return sql("SELECT count(*) FROM lshdb.runs WHERE state = 'live' AND kind = 0")[0][0]


def assert_whole(db, collection, keys=TEXTS):
    pairs = oracle.true_pairs({key: SETS[key] for key in keys}, 0.8)
    assert oracle.scores(collection.pairs()) == pairs
    assert all(key in [match.id for match in collection.search(TEXTS[key])] for key in list(keys)[::7])
    assert db.check() == []


def test_sql_finds_in_a_run_exactly_what_was_packed(db, packed):
    db.create("c")

    @given(
        st.sets(st.tuples(st.sampled_from(EDGES) | st.integers(0, 2**48 - 1), st.integers(1, 40)), min_size=1),
        st.sampled_from([1, 1000]),
        st.integers(1, 40),
    )
    def check(postings, stride, first):
        hashes, distances = np.array(sorted(postings)).T
        with db._connections.session() as session, session.transactions.writing():
            generation = generations.live(session, "c")
            sketches, shape = (
                generation.blank + distances * stride,
                Run.shaped(BANDS, generation.blank, 40 * stride, len(hashes)),
            )
            run = shape._replace(
                id=runs.write(session, generation.id, shape, [Postings(keys_of(hashes), sketches).in_order()], True)
            )
            first, last = generation.blank + first * stride, generation.blank + (first + 9) * stride
            found = store.find(session, generation, np.union1d(hashes, EDGES), first=first, last=last)
            wanted = (sketches >= first) & (sketches <= last)
            assert sorted(zip(*found, strict=True)) == sorted(
                zip(hashes[wanted] | generation.tag, sketches[wanted], strict=True)
            )
            back = Postings.joined(list(runs.read(session, [run], run.shift)))
            assert sorted(zip(keys_of(back.keys), back.sketches, strict=True)) == sorted(
                zip(hashes, sketches, strict=True)
            )
            session.run("DELETE FROM lshdb.runs WHERE id = %(id)s", id=run.id)
            runs.delete(session, [run.id])

    check()


@pytest.mark.parametrize("more_to_come", [True, False])
def test_runs_stay_few_at_little_cost(more_to_come):
    sizes, rewritten, batches = [], 0, 2000
    for _ in range(batches):
        sizes.append(100)
        if count := merging.newest_to_merge(sizes, more_to_come):
            sizes[-count:] = [sum(sizes[-count:])]
            rewritten += sizes[-1]
        assert len(sizes) <= merging.MOST_RUNS + 8 * more_to_come
    assert rewritten < 20 * 100 * batches


def test_a_first_load_ends_as_one_run(db, sql, packed):
    db.create("texts").add(TEXTS, batch_size=5)
    assert live_runs(sql) == 1


@pytest.mark.parametrize("lent", [False, True])
def test_writes_of_every_size_merge_by_themselves(url, sql, packed, lent):
    with psycopg.connect(url) as connection, lshdb.connect(connection if lent else url) as db:
        texts, waiting = db.create("texts", passages=True), list(TEXTS.items())
        for size in [30, 1, 1, 9, 1, 20, 3, 3, 3, 3, 1, 45]:
            texts.add(waiting[:size], batch_size=7)
            del waiting[:size]
            connection.commit()
            assert 1 <= live_runs(sql) <= merging.MOST_RUNS
        assert_whole(db, texts)
        assert texts.passages(TEXTS["d0"])[0].containment == 1
        sizes = "SELECT count(*) FROM (SELECT hash FROM lshdb.bands) b GROUP BY hash ORDER BY 1 DESC LIMIT 1"
        assert [(texts.stats().hottest_buckets[0],)] == sql(sizes)


def test_the_bands_view_and_the_index_agree(db, sql, packed):
    texts = db.create("texts")
    texts.add(TEXTS, batch_size=50)
    texts.add({"pending": TEXTS["d0"] + " more"})
    texts.remove("d1")
    bands = sql("SELECT hash, sketch FROM lshdb.bands")
    hashes = list({row[0] for row in bands})
    found = sql("SELECT hash, lshdb.bucket('texts', hash) FROM unnest(%s::bigint[]) AS hash", hashes[:200])
    assert sorted(found) == sorted(row for row in bands if row[0] in hashes[:200])


def test_a_kept_filter_learns_what_other_writers_add(db, url, packed):
    texts, keys = db.create("texts"), list(TEXTS)
    with lshdb.connect(url) as other:
        for start in range(0, len(keys), 10):
            (other["texts"] if start % 20 else texts).add({key: TEXTS[key] for key in keys[start : start + 10]})
    assert_whole(db, texts)


def test_writers_and_merges_at_once_leave_a_whole_index(db, url, packed):
    texts, keys = db.create("texts"), list(TEXTS)

    def write(part):
        with lshdb.connect(url) as own:
            own["texts"].add({key: TEXTS[key] for key in keys[part::3]}, batch_size=4)
            own["texts"].remove(keys[part::3][:10])

    with ThreadPoolExecutor() as threads:
        list(threads.map(write, range(3)))
    assert_whole(db, texts, [document.id for document in texts])


def test_a_merge_holds_up_neither_readers_nor_writers(db, url, packed, monkeypatch):
    texts, merging_now, go_on, merge = db.create("texts"), threading.Event(), threading.Event(), merging._merge
    keys = list(TEXTS)
    texts.add({key: TEXTS[key] for key in keys[:60]})
    monkeypatch.setattr(merging, "_merge", lambda *given: (merging_now.set(), go_on.wait(20), merge(*given))[2])
    with ThreadPoolExecutor() as threads:
        adding = threads.submit(texts.add, {key: TEXTS[key] for key in keys[60:110]})
        assert merging_now.wait(20)
        texts.add({key: TEXTS[key] for key in keys[110:111]})
        texts.remove(keys[0])
        assert texts.search(TEXTS[keys[70]])
        assert not adding.done()
        go_on.set()
        adding.result()
    assert_whole(db, texts, keys[1:111])


@pytest.mark.parametrize("step", ["_merge", "_swap", "sweep"])
def test_a_merge_that_dies_at_any_step_leaves_a_whole_index(db, sql, packed, step):
    texts, keys = db.create("texts"), list(TEXTS)
    texts.add({key: TEXTS[key] for key in keys[:60]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            texts.add({key: TEXTS[key] for key in keys[60:]})
    assert_whole(db, texts)
    db.vacuum()
    assert sql("SELECT state FROM lshdb.runs") == [("live",)]
    assert_whole(db, texts)


def test_vacuum_and_drop_leave_no_hash_of_a_removed_text(db, sql, packed):
    texts = db.create("texts", passages=True)
    texts.add(TEXTS)
    stored = "SELECT coalesce(sum(cardinality(entries)), 0) FROM lshdb.postings"
    before = sql(stored)
    texts.add({"secret": oracle.sentence("secret", 90)})
    db.vacuum()
    assert sql(stored) > before
    texts.add({"pending": oracle.sentence("pending", 90)})
    texts.remove("pending")
    texts.remove("secret")
    assert texts.search(oracle.sentence("secret", 90)) == texts.passages(oracle.sentence("secret", 90)) == []
    db.vacuum()
    assert (sql(stored), sql("SELECT sketch FROM lshdb.removed UNION SELECT key FROM lshdb.pending_postings")) == (
        before,
        [],
    )
    db.drop("texts")
    assert sql(stored) == [(0,)]


def test_vacuum_gives_a_merge_up_for_a_long_write_and_says_so(db, url, packed, impatient, caplog):
    (texts := db.create("texts")).add(TEXTS | {"d0": oracle.sentence("alone")})
    texts.remove("d0")
    with psycopg.connect(url) as connection:
        lshdb.connect(connection)["texts"].remove("d1")
        db.vacuum()
        assert "hashes of removed documents may remain" in caplog.text
    assert_whole(db, texts, list(TEXTS)[2:])


FULLEST = """slot = (
    SELECT slot FROM lshdb.postings, lshdb.runs WHERE slot < (id << 28) + (1::bigint << (48 - shift))
    ORDER BY cardinality(entries) DESC, slot LIMIT 1
)"""


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        (f"DELETE FROM lshdb.postings WHERE {FULLEST}", "missing bands"),
        (f"UPDATE lshdb.postings SET entries[1] = entries[1] # 1 WHERE {FULLEST}", "missing bands"),
        (f"UPDATE lshdb.postings SET entries = entries[2:] || entries[1] WHERE {FULLEST}", "garbled runs"),
        (
            f"INSERT INTO lshdb.postings SELECT slot, entries, -1 - part FROM lshdb.postings WHERE {FULLEST}",
            "stray bands",
        ),
        ("UPDATE lshdb.runs SET shift = shift + 1", "missing bands"),
        ("DELETE FROM lshdb.postings WHERE slot = (SELECT max(slot) FROM lshdb.postings)", "garbled runs"),
        ("DELETE FROM lshdb.runs", "rows of no collection"),
        ("INSERT INTO lshdb.removed SELECT min(id) FROM lshdb.sketches", "wrong counters"),
    ],
)
def test_damage_in_a_run_is_found_and_repaired(db, sql, packed, damage, kind):
    (texts := db.create("texts")).add(TEXTS)
    sql(damage)
    assert kind in [problem.problem for problem in db.check()]
    assert all(problem.repaired for problem in db.check(repair=True))
    assert_whole(db, texts)


def test_a_migration_that_is_killed_leaves_the_old_schema_and_can_run_again(empty_url, monkeypatch):
    dump, upgrade = Path(__file__).parents[1] / "fixtures" / "0.1.0.dump", revisions.upgrade
    postgres("pg_restore", "--no-owner", "--exit-on-error", "-d", empty_url, dump)

    def die_before_the_commit(session):
        upgrade(session)
        session.run("SELECT pg_terminate_backend(pg_backend_pid())")

    with lshdb.connect(empty_url) as db:
        bands = db.sql("SELECT * FROM lshdb.bands ORDER BY 1, 2").rows
        with monkeypatch.context() as patch, pytest.raises(lshdb.DatabaseError):
            patch.setattr(revisions, "upgrade", die_before_the_commit)
            db.migrate()
        assert db.schema_status().current == "0001"
        db.migrate()
        assert db.sql("SELECT * FROM lshdb.bands ORDER BY 1, 2").rows == bands
        assert answers(db) == json.loads(dump.with_suffix(".json").read_text())


@pytest.mark.parametrize("others", [1, 20])
def test_a_first_load_replaces_what_another_writer_adds_meanwhile(db, others):
    texts = db.create("texts")

    def intrude(done, _):
        if "99" not in texts:
            db["texts"].add({99 - number: f"an early version of {number}" for number in range(others)})

    result = texts.add({number: oracle.sentence(number) for number in range(100)}, batch_size=20, progress=intrude)
    assert (result.added, result.updated) == (100 - others, others)
    assert texts.get("99")[0].text == oracle.sentence(99)


def test_a_write_sees_its_own_first_pending_rows_and_removals(db, packed):
    db.create("texts").add({number: oracle.sentence(number) for number in range(10)})
    with db._connections.session() as session, generations.locked(session, "texts") as lock:
        settings, blank = lock.generation.settings, lock.generation.blank
        hashes = settings.banding.hash_sets(settings.shingle([oracle.sentence(0)]))[0]
        writing.remove(lock, ["0"])
        assert store.find(session, lock.generation, hashes).nodes.tolist() == []
        store.add(lock, Derived(lock.new_sketch_ids(1), Postings(keys_of(hashes[:1]), np.array([0]))))
        assert store.find(session, lock.generation, hashes).nodes.tolist() == [blank + 11]


@pytest.mark.parametrize("from_a_file", [False, True])
def test_a_load_that_has_met_only_new_ids_still_replaces_a_stored_one(db, packed, tmp_path, from_a_file):
    texts, (changed, same, *keys) = db.create("texts"), TEXTS
    texts.add({changed: TEXTS[changed] + " at first", same: TEXTS[same]})
    records = [{"id": key, "text": TEXTS[key]} for key in [*keys[:50], changed, *keys[50:], same]]
    (path := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    result = texts.add(path if from_a_file else records, batch_size=10)
    assert (result.added, result.updated, result.unchanged) == (len(keys), 1, 1)
    assert_whole(db, texts)


@given(
    st.sets(st.sampled_from(EDGES) | st.integers(0, 2**48 - 1), min_size=1), st.integers(0, 2), st.integers(1, 50_000)
)
def test_a_stored_bloom_filter_passes_every_key_of_its_run(keys, folds, postings):
    keys, shape = np.array(sorted(keys)), Run.shaped(BANDS, 0, 9, postings)
    run = shape._replace(id=3, filter_words=shape.bloom_words_needed)
    made, read = bloom.Bloom(run, folds), bloom.Bloom(run, folds)
    made.add(keys)
    read.add_rows(*bloom.rows(run, keys))
    assert read.words.tolist() == made.words.tolist()
    assert read.passes(bloom.Probes.of(keys)).all()


def test_a_filter_lets_few_absent_keys_pass():
    present, absent = np.sort(np.random.default_rng(1).integers(0, 2**48, (2, 100_000)))
    (made := bloom.Bloom(Run.shaped(BANDS, 0, 9, len(present)))).add(present)
    assert 0 < made.passes(bloom.Probes.of(absent)).mean() < 0.01


def test_a_load_does_not_link_to_what_is_removed_meanwhile(db, packed):
    texts, removed = db.create("texts"), []

    def remove_the_newest(done, _):
        if done < len(TEXTS):
            removed.append(list(TEXTS)[done - 1])
            db["texts"].remove(removed[-1])

    texts.add(TEXTS, batch_size=6, progress=remove_the_newest)
    assert len(removed) > 5
    assert_whole(db, texts, [key for key in TEXTS if key not in removed])


@pytest.mark.parametrize("lacks_room", [False, True])
def test_bloom_filters_and_early_answers_change_no_look_up(db, packed, monkeypatch, lacks_room):
    texts, keys, cache = db.create("texts"), list(TEXTS), BloomCache()
    for start, end in [(0, 90), (90, 100), (100, 101)]:
        texts.add({key: TEXTS[key] for key in keys[start:end]})
    with db._connections.session() as session:
        generation = generations.live(session, "texts")
        settings, last = generation.settings, generation.last_id
        hashes = np.unique(settings.banding.hash_sets(settings.shingle(list(TEXTS.values())))) | generation.tag
        if lacks_room:
            monkeypatch.setattr(bloom, "MOST_WORDS", sum(map(bloom.size, runs.live(session, generation.id))) - 1)
        cache.expect(1000, None)
        bands = np.sort(keys_of(hashes))
        found_ahead = probing.find_ahead(session, generation, bands[1:], cache)
        assert len(found_ahead.postings.keys)
        assert any(held.folds for held in cache.by_run.values()) == lacks_room
        known = PostingCache(cache)
        known.use_found_ahead(found_ahead)

        def remove_and_merge():
            texts.remove(keys[3:9])
            merging.compact(session, generation, everything=True)

        def add_more():
            texts.add({key: TEXTS[key] for key in keys[101:]})

        for change in (lambda: texts.remove(keys[:3]), remove_and_merge, add_more):
            change()
            for asked in (bands, bands[1::2]):
                found = probing.find(session, generation, asked, last, known)
                stored = store.find(session, generation, keys_of(asked))
                assert sorted(zip(*found, strict=True)) == sorted(zip(*stored, strict=True))


@pytest.mark.parametrize("beside_a_reader", [False, True])
def test_a_load_gives_back_what_its_merges_leave_unless_someone_is_at_work(empty_url, monkeypatch, beside_a_reader):
    monkeypatch.setattr("lshdb.index.admin.vacuuming._FEWEST_BYTES_GIVEN_BACK", 1)
    monkeypatch.setattr(merging, "_WORTH_VACUUMING", 1)
    with lshdb.connect(empty_url) as db:
        texts, size = db.create("texts", passages=True), "SELECT pg_relation_size('lshdb.postings')"
        with psycopg.connect(empty_url) as reader:
            if beside_a_reader:
                reader.execute("SELECT FROM lshdb.postings")
            texts.add({number: oracle.sentence(number, 400) for number in range(400)}, batch_size=100)
        [(as_loaded,)] = db.sql(size).rows
        db.vacuum(full=True)
        assert (as_loaded > 1.5 * db.sql(size).rows[0][0]) == beside_a_reader
        assert db.check() == []


def test_the_bloom_filter_is_as_documented():
    run, key = Run(3, BANDS, 0, 9, 1, 40, 4, filter_words=2), 0xABCDEF012345
    pattern, word = (key * M & MASK) >> 51, key * 2 >> 40
    slots, rows = bloom.rows(run, np.array([key]))
    assert slots.tolist() == [3 << 28 | 2**8 + word // 16]
    bits = sum({1 << (mix(8192 * i + pattern + 1) >> 58) for i in range(4)})
    assert rows.values.view(np.uint64).tolist() == [bits * (at == word % 16) for at in range(16)]


def test_a_collection_keeps_only_the_bloom_filters_of_live_runs(db, sql, packed, monkeypatch):
    texts, keys = db.create("texts"), list(TEXTS)
    for start in range(0, len(keys), 6):
        texts.add({key: TEXTS[key] for key in keys[start : start + 6]})
        if start == 60:
            texts.rebuild()
    kept = {run.id for run in texts._snapshots.learnt.blooms[0].by_run}
    assert kept
    assert kept <= {row[0] for row in sql("SELECT id FROM lshdb.runs WHERE state = 'live'")}


def test_bloom_filters_do_not_outlive_the_schema(empty_url, packed):
    def texts(name, ending=""):
        return {f"{name}{number}{ending}": oracle.sentence(f"{name}{number}", 40) + ending for number in range(9)}

    with lshdb.connect(empty_url) as db, lshdb.connect(empty_url) as other:
        (kept := db.create("texts")).add(texts("old"))
        db.sql("DROP SCHEMA lshdb CASCADE")
        other.migrate()
        other.create("texts").add(texts("new"))
        kept.add(texts("new", " again"))
        assert len(list(kept.pairs())) == 9
