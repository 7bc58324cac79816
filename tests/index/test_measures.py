"""Weights, containment, nearest neighbours and one-to-one pairs, each against brute force."""

import json
import random
from collections import Counter
from itertools import combinations

import numpy as np
import psycopg
import pytest
from pytest import approx

import lshdb
from lshdb.index.search import candidates, matches, nearest
from lshdb.settings import resolve
from lshdb.sketch.minhash import signatures
from tests import oracle


def scored(query, other, by_containment=False):
    """For dictionaries of weights."""
    shared = sum(min(weight, other.get(item, 0)) for item, weight in query.items())
    whole = sum(query.values()) if by_containment else sum(query.values()) + sum(other.values()) - shared
    return shared / whole if whole else 0.0


def baskets(count, seed, weighted, scale=1):
    """A few items are in most of them. Half are edits of earlier ones, and some are copies or blank."""
    generator, made = random.Random(seed), []
    for _ in range(count):
        is_edit = made and generator.random() < 0.5
        items = dict(generator.choice(made)) if is_edit else {}
        for _ in range(generator.randrange(3) if is_edit else generator.choice([0, 1, 3, 6, 12, 12, 25, 25, 25])):
            items[str(int(300 ** generator.random()))] = generator.randrange(1, 9) * scale if weighted else 1
        made.append(items)
    return {f"d{at}": items for at, items in enumerate(made)}


def best(query, documents, floor, most=None, by_containment=False):
    rows = [(key, scored(query, items, by_containment)) for key, items in documents.items() if items and query]
    return brief(sorted((row for row in rows if row[1] >= floor), key=lambda row: -row[1])[:most])


def brief(found):
    """Any of the documents that share nothing may fill a list up."""
    return [
        (*row[:-2], row[-2] if row[-1] else None, row[-1])
        for row in (row[:2] if hasattr(row, "metadata") else row for row in found)
    ]


def load(collection, documents, metadata=lambda key: {}):
    """Into runs, pending postings and removed sketches alike."""
    weighted = collection.settings.weighted
    records = [(key, items if weighted else list(items), metadata(key)) for key, items in documents.items()]
    collection.add(
        [("gone", {"1": 1, "x": 2} if weighted else ["1", "x"], metadata("d0")), *records[:-6]], batch_size=50
    )
    for record in records[-6:]:
        collection.add([record])
    collection.remove("gone")


@pytest.mark.parametrize("containment", [False, True], ids=["scanned", "indexed"])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_every_search_without_bands_equals_brute_force(db, sql, monkeypatch, constant, weighted, containment):
    monkeypatch.setattr(candidates, "EXACT_BLOCK_BYTES", 12_000)
    monkeypatch.setattr(nearest, "EXACT_BLOCK_BYTES", 12_000)
    monkeypatch.setattr("lshdb.index.postings.store.WORTH_A_RUN", 200)
    constant("first_budget", 8)
    documents = baskets(150, 1, weighted)
    sets = db.create("sets", unit="item", weighted=weighted, containment=containment)
    load(sets, documents, lambda key: {"odd": int(key[1:]) % 2})
    odd = {key: items for key, items in documents.items() if int(key[1:]) % 2}
    queries = [*list(documents.values())[::15], *baskets(8, 2, weighted).values(), {"unknown": 1}]
    given = [query if weighted else list(query) for query in queries]
    for measure in ("jaccard", "containment"):
        for how, among, floor in [
            ({"threshold": 0.3}, documents, 0.3),
            ({"threshold": 0.2, "limit": 3}, documents, 0.2),
            ({"threshold": 1, "exact": True}, documents, 1),
            ({"top": 1}, documents, 0),
            ({"top": 12, "exact": True}, documents, 0),
            ({"top": 4, "where": "odd=1"}, odd, 0),
        ]:
            how, most, by_containment = (
                how | {"measure": measure},
                how.get("top", how.get("limit")),
                measure != "jaccard",
            )
            expected = [best(query, among, floor, most, by_containment) for query in queries]
            assert [brief(sets.search(query, **how)) for query in given] == expected, how
            assert list(map(brief, sets.search_many(given, **how))) == expected, how
            for key in list(documents)[:40:9]:
                others = {other: items for other, items in among.items() if other != key}
                assert brief(sets.similar_to(key, **how)) == best(documents[key], others, floor, most, by_containment)
    others = {key: items for key, items in documents.items() if key != "d9"}
    assert (
        sql("SELECT id, similarity FROM lshdb.similar_to('sets', 'd9', 0.1)")
        == best(documents["d9"], others, 0.1)
        != []
    )
    monkeypatch.setattr(matches, "_COST_OF_A_QUERY", -1000)
    assert list(map(brief, sets.search_many(given, top=3))) == [best(query, documents, 0, 3) for query in queries]
    monkeypatch.undo()
    assert sets.search_many(given[:2], top=3, where="odd=7") == [[], []]
    assert sets.check() == []


@pytest.mark.parametrize("unit", ["word", "char", "byte", "code"])
def test_containment_finds_a_part_in_every_unit(db, unit):
    lines = [f"total{at} = {' + '.join(map(str, range(at * 7, at * 7 + at)))};" for at in range(2, 14)]
    whole, part, other = "\n".join(lines), "\n".join(lines[4:7]), "while (true) { print(1, 2, 3); }"
    for containment in (False, True):
        texts = db.create(
            f"texts{containment}", unit=unit, containment=containment, language="c" if unit == "code" else None
        )
        texts.add({"whole": whole, "other": other})
        assert texts.search(part) == []
        assert texts.search(part, measure="containment") == [("whole", 1.0, {})]


def test_containment_keeps_to_its_scope_and_follows_changes(db):
    sets = db.create("sets", unit="item", containment=True, scope="shop")
    sets.add([("a", [1, 2, 3], {"shop": 1}), ("b", [1, 2, 3, 4], {"shop": 2}), ("c", [9], {"shop": 2})])
    how = {"measure": "containment", "where": "shop=2"}
    assert brief(sets.search([1, 2], **how)) == [("b", 1)]
    sets.update("a", {"shop": 2})
    sets.add([("b", [2, 5], {"shop": 2})])
    expected = [("a", 1), ("b", 0.5), (None, 0)]
    assert brief(sets.search([1, 2], top=5, **how)) == brief(sets.search_many([[1, 2]], top=5, **how)[0]) == expected
    assert sets.check() == []
    assert not sets.rebuild(containment=False).containment
    assert brief(sets.search([1, 2], top=5, **how)) == expected
    assert db.create("texts", passages=True).settings.containment
    with pytest.raises(lshdb.UsageError, match="jaccard or containment"):
        sets.search([1], measure="cosine")


def test_top_stops_at_the_bands_when_they_hold_enough(db, sql):
    sets = db.create("sets", unit="item", containment=True)
    sets.add({"a": range(20), "b": range(21), "far": range(15, 40)})
    sql("DELETE FROM lshdb.pending_postings WHERE key < 0")  # only the bands can answer now
    assert [match.similarity for match in sets.search(range(20), top=2)] == [1, 20 / 21]
    assert [match.similarity for match in sets.search_many([range(20)], top=2)[0]] == [1, 20 / 21]
    assert [problem.problem for problem in sets.check()] == ["missing shingle postings"]


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_each_document_with_its_nearest_others(db, monkeypatch, weighted):
    monkeypatch.setattr("lshdb.index.search.all_pairs._NEIGHBOURS_BYTES", 9000)
    documents, others = baskets(90, 3, weighted), baskets(30, 4, weighted)
    ours, theirs = (db.create(name, unit="item", weighted=weighted) for name in ("ours", "theirs"))
    load(ours, documents)
    load(theirs, others)
    for how, floor in [({}, 0), ({"threshold": 0.4}, 0.4)]:
        assert brief(ours.pairs(top=2, **how)) == [
            (key, *row)
            for key, items in documents.items()
            for row in best(items, {other: documents[other] for other in documents if other != key}, floor, 2)
        ]
    assert brief(ours.pairs(top=3, against=theirs)) == [
        (key, *row) for key, items in documents.items() for row in best(items, others, 0, 3)
    ]


@pytest.mark.parametrize("is_across", [False, True])
def test_one_to_one_takes_the_best_pair_first(db, is_across):
    documents, ours = baskets(160, 5, weighted=False), db.create("ours", unit="item", threshold=0.3)
    load(ours, dict(list(documents.items())[::2]) if is_across else documents)
    if is_across:
        load(db.create("theirs", unit="item", threshold=0.3), dict(list(documents.items())[1::2]))
    how = {"against": "theirs"} if is_across else {}
    every, chosen = set(ours.pairs(**how)), list(ours.pairs(one_to_one=True, **how))
    assert len(every) > len(chosen) > 20
    for pair in chosen:
        assert pair in every
        assert pair.similarity == max(other.similarity for other in every)
        every = {other for other in every if not {*other[:2]} & {*pair[:2]}}
    assert not every


def test_one_to_one_does_not_multiply_copies(db):
    for name in ("ours", "theirs"):
        db.create(name).add((at, "the same text") for at in range(20_000))
    assert list(db["ours"].pairs(against="theirs", one_to_one=True)) == [(str(at), str(at), 1) for at in range(20_000)]


@pytest.mark.parametrize("scale", [1, 0.37, 1e-200, 3e250])
def test_weighted_pairs_clusters_and_the_gate(db, sql, scale):
    documents, threshold = baskets(120, 6, weighted=True, scale=scale), 0.613
    sets = db.create("sets", weighted=True, threshold=threshold)
    load(sets, documents)
    scores = {(a, b): scored(documents[a], documents[b]) for a, b in combinations(documents, 2)}
    truth = {pair: score for pair, score in scores.items() if score >= threshold}
    assert len(truth) > 50
    assert oracle.scores(sets.pairs()) == oracle.scores(sql("SELECT * FROM lshdb.pairs('sets')")) == approx(truth)
    for floor in (0.151, 0.551):
        expected = {pair: score for pair, score in scores.items() if score >= floor}
        assert oracle.scores(sets.pairs(threshold=floor, exact=True)) == approx(expected)
    assert set(sets.clusters()) == oracle.components(truth, list(documents))
    dropped = oracle.greedy_duplicates(truth, list(documents))
    assert {row.id: row.duplicate_of for row in sets.dedup()} == dropped
    for size in (1, 1000):
        gated, records = db.create(f"gated{size}", weighted=True, threshold=threshold), list(documents.items())
        results = [gated.add(records[at : at + size], skip_duplicates=True) for at in range(0, len(records), size)]
        assert {row.id: row.duplicate_of for result in results for row in result.duplicates} == dropped
    cleaned = db.clean(list(documents.items()), weighted=True, threshold=threshold)
    assert cleaned.positions == [int(key[1:]) for key in dropped]
    across = {(a, b): score for a, b, score in sets.pairs(against=gated)}
    gated.rebuild(threshold=0.4)
    assert {(a, b): score for a, b, score in sql("SELECT * FROM lshdb.pairs('sets', against => 'gated1000')")} == across
    sets.remove(list(documents)[:3])
    assert sets.check() == gated.check() == []


def test_a_hot_bucket_of_weighted_sets_with_the_same_items(db):
    generator = np.random.default_rng(0)
    weights = generator.lognormal(0, 0.45, (700, 40))
    weights[350:] = weights[:350] * generator.uniform(0.97, 1.03, (350, 40))
    sets = db.create("sets", weighted=True, threshold=0.9)
    sets.add(((at, dict(enumerate(row))) for at, row in enumerate(weights.tolist())), batch_size=400)
    assert {pair[:2] for pair in sets.pairs()} == {(str(at), str(at + 350)) for at in range(350)}
    assert sets.check() == []


@pytest.mark.parametrize("spread", [0.1, 3])
def test_weighted_signatures_follow_the_s_curve(spread):
    generator, settings, pairs = np.random.default_rng(1), resolve({"weighted": True}), []
    for at in range(3000):
        own = generator.lognormal(generator.normal(0, 5), spread, generator.integers(1, 30))
        cut = generator.random(len(own))
        while (lost := (own * cut).sum() / own.sum()) < 0.2:
            cut = np.sqrt(cut)
        pairs += [
            dict(zip(map(f"{at}-{{}}".format, range(30)), side, strict=False))
            for side in (own, own * (1 - cut * 0.2 / lost))
        ]
    assert scored(*pairs[:2]) == approx(0.8)
    sets = settings.shingle(pairs)
    sketched, hashes = signatures(sets.shingles, 70, sets.weights), settings.banding.hash_sets(sets)
    assert (sketched[::2] == sketched[1::2]).mean() == approx(0.8, abs=0.004)
    assert (hashes[::2] == hashes[1::2]).any(axis=1).mean() >= 0.99
    assert (sketched[:-2:2] == sketched[2::2]).sum() == 0


def test_weights_are_read_from_a_table_with_a_row_for_each_item(run, db, sql, tmp_path):
    rows = ["u1,milk,60", "u2,milk,1", "u1,beer,1", "u2,beer,100", "u1,milk,40", "u3,milk,90.5", "u3,tea,0", "u3,,"]
    (tmp_path / "sales.csv").write_text("\n".join(["user,product,Amount", *rows, ""]))
    reading = ("--id-field", "user", "--item-field", "product", "--weight-field", "amount")
    run("add", "sales", "sales.csv", *reading)
    stored = {"u1": {"beer": 1, "milk": 100}, "u2": {"beer": 100, "milk": 1}, "u3": {"milk": 90.5}}
    assert {document.id: document.text for document in db["sales"]} == stored
    assert run("pairs", "sales").lines[1:] == [f"u1,u3,{90.5 / 101}"]
    assert sql("SELECT lshdb.similarity('sales', 'u1', 'u2')") == [(0.01,)]
    assert run("search", "sales", '{"beer": 100}').lines[1:] == [f"u2,{100 / 101},{{}}"]
    assert run("compare", "--weighted", "--text", "a a a b", '{"a": 1, "b": 1}').lines[1].startswith("0.5,")
    assert run("compare", "--collection", "sales", "u3", "u1").lines[1].split(",")[2] == "1.0"
    for name in ("all.csv", "all.jsonl", "all.parquet"):
        run("export", "sales", "-o", name)
        assert run("sync", "sales", name).lines[1] == "0,0,3,0"
    run("report", "sales", "-o", "sales.html")
    assert "milk × 90.5" in (tmp_path / "sales.html").read_text()
    for bad in ("-1", "nan", "inf", "", "many"):
        (tmp_path / "bad.csv").write_text(f"user,product,amount\nu1,milk,1\nu1,tea,{bad}\n")
        assert 'line 3: the weight of "tea"' in run("add", "sales", "bad.csv", *reading, status=1).err
    assert db["sales"]["u1"].text == stored["u1"]
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="similar_to"):
        sql("SELECT lshdb.add('sales', 1, ARRAY['milk'])")
    run("create", "plain", "--unit", "item")
    assert "--weighted" in run("add", "plain", "sales.csv", *reading, status=2).err


def test_the_forms_of_a_weighted_set(db):
    sets = db.create("sets", weighted=True, store_text=False)
    forms = [
        {"a": 2, 1: 1},
        ["a", 1, "a"],
        [("a", 1.5), ("1", 1), ("a", 0.5)],
        Counter("aa1"),
        json.dumps({"a": 2, 1: 1}),
    ]
    sets.add(enumerate([*forms, {"a": np.float32(2), "1": "1", "b": 0, "c": None}]))
    sets.rebuild(threshold=0.5)
    assert [match.similarity for match in sets.search(forms[0])] == [1] * 6
    for bad in ({"a": -1}, {"a": float("nan")}, {"a": 1e308, "b": 1e308}, {"a": 10**400}, {"a": [1]}):
        with pytest.raises(lshdb.BadRecordError, match="weight"):
            sets.add([("bad", bad)])
    with pytest.raises(lshdb.BadRecordError, match="not JSON"):
        lshdb.compare('{"a": 1,}', "a", weighted=True)
    with pytest.raises(lshdb.BadRecordError, match="weighted=True"):
        db.create("plain", unit="item").add([("a", {"milk": 1})])
    with pytest.raises(lshdb.UsageError, match="cannot become"):
        sets.rebuild(weighted=False)


def test_damaged_weights_are_found_and_repaired(db, sql):
    sets = db.create("sets", weighted=True)
    sets.add({"a": {"x": 1, "y": 2}, "b": {"x": 5, "z": 2}, "c": {"x": 5, "z": 2.1}}, batch_size=100)
    sql("UPDATE lshdb.sketches SET weights = CASE WHEN 5 = ANY (weights) THEN weights[:1] ELSE '{7, 7}' END")
    assert all(problem.repaired for problem in sets.check(repair=True))
    assert sets.check() == []
    assert list(sets.pairs()) == [("b", "c", approx(7 / 7.1))]


@pytest.mark.parametrize(
    ("content", "how"),
    [
        ("Some words of a text", {}),
        ("Some words", {"unit": "char", "shingle_size": 3}),
        (b"\0bytes and more", {"unit": "byte"}),
        ({1, 2}, {"unit": "item"}),
        ({"a": 0.5, "b": 3}, {"weighted": True}),
        ("", {}),
    ],
)
def test_a_signature_needs_no_database(db, tmp_path, content, how):
    stored = db.create("stored", **how)
    stored.add([("a", content)])
    assert lshdb.signature(content, **how) == next(stored.signatures()).signature
    assert lshdb.signature(content, num_perm=200, **how) == next(stored.signatures(num_perm=200)).signature
    if isinstance(content, bytes):
        (tmp_path / "a.bin").write_bytes(content)
        assert lshdb.signature(tmp_path / "a.bin", **how) == lshdb.signature(content)
