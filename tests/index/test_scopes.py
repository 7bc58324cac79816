"""A collection with a scope answers as one collection for each of its scopes would."""

import random

import psycopg
import pytest
from psycopg.types.json import Jsonb

import lshdb
from tests import oracle
from tests.oracle import sentence

# The ways in which each tenant is written.
TENANTS = {"7": [7, "7", 7.0], "007": ["007"], "É": ["É"]}
TEXTS = list(oracle.texts(24, words=60).values())


def union(collections, rows_of):
    return {row for collection in collections.values() for row in rows_of(collection)}


def assert_alike(sql, scoped, apart):
    for rows_of in (
        lambda c: c.pairs(),
        lambda c: c.pairs(exact=True, threshold=0.6),
        lambda c: c.pairs(candidates=True),
        lambda c: c.clusters(),
        lambda c: c.dedup(keep="newest"),
        lambda c: sql("SELECT * FROM lshdb.pairs(%s)", c.name),
    ):
        assert set(rows_of(scoped)) == union(apart, rows_of) != set()
    for tenant, own in apart.items():
        for how in ({}, {"exact": True}, {"top": 3}, {"threshold": 0.5, "limit": 2}):
            expected = own.search_many(TEXTS[:6], **how)
            assert scoped.search_many(TEXTS[:6], where={"tenant": TENANTS[tenant][-1]}, **how) == expected
            assert scoped.search(TEXTS[0], where=f"tenant={tenant}", **how) == expected[0]
            key = next(iter(own)).id
            assert scoped.similar_to(key, **how) == own.similar_to(key, **how)
        named = Jsonb({"tenant": TENANTS[tenant][0]})
        assert sql("SELECT * FROM lshdb.search('scoped', %s, scope => %s)", TEXTS[0], named) == own.search(TEXTS[0])
        assert sql("SELECT * FROM lshdb.similar_to('scoped', %s, 0.5)", key) == own.similar_to(key, threshold=0.5)
        assert list(scoped.search_from([("q", TEXTS[1], {"tenant": tenant})])) == list(own.search_from({"q": TEXTS[1]}))
        if scoped.settings.passages:
            for query in (TEXTS[0], " ".join(TEXTS[0].split()[:3])):
                assert scoped.passages(query, where={"tenant": tenant}) == own.passages(query)
            assert scoped.passages(id=key) == own.passages(id=key)


@pytest.mark.parametrize("options", [{"store_text": False}, {"passages": True}])
def test_any_history_equals_one_collection_for_each_scope(db, sql, packed, options):
    generator, scoped = random.Random(4), db.create("scoped", scope="tenant", **options)
    apart = {tenant: db.create(f"only {tenant}", **options) for tenant in TENANTS}
    keys = iter(range(10_000))

    def some(count):
        tenants = generator.choices(list(TENANTS), k=count)
        return [
            (t, (str(next(keys)), generator.choice(TEXTS), {"tenant": generator.choice(TENANTS[t])})) for t in tenants
        ]

    for step in range(36):
        made, gated = some(generator.choice([1, 1, 25])), step % 3 == 2
        if step % 2 and len(made) == 1:
            key, text, metadata = made[0][1]
            verdict = sql("SELECT * FROM lshdb.add('scoped', %s, %s, %s, %s)", key, text, Jsonb(metadata), gated)[0]
            refused = {(key, *verdict[1:])} if verdict[1] else set()
        else:
            refused = set(scoped.add([record for _, record in made], skip_duplicates=gated).duplicates)
        assert refused == {
            row
            for tenant, own in apart.items()
            for row in own.add([record for t, record in made if t == tenant], skip_duplicates=gated).duplicates
        }
        gone = generator.sample([document.id for document in scoped], min(len(scoped), 2 * (step % 2)))
        assert scoped.remove(gone) == sum(own.remove(gone) for own in apart.values())
    assert_alike(sql, scoped, apart)
    assert scoped.check() == []

    scoped.rebuild(scope=[])
    assert len(set(scoped.pairs())) > len(union(apart, lambda own: own.pairs()))
    scoped.rebuild(scope="tenant")
    assert_alike(sql, scoped, apart)
    assert set(scoped.dedup(delete=True)) == union(apart, lambda own: own.dedup())
    assert scoped.check() == []


@pytest.mark.parametrize("options", [{"store_text": False}, {"passages": True}])
@pytest.mark.parametrize("move", ["update", "add", "batch"])
def test_changing_a_documents_scope_moves_it(db, options, move):
    texts = db.create("texts", scope=["org.name", "Desk"], **options)
    place = {name: {"org": {"name": name}, "desk": True} for name in "xy"}
    texts.add([("a", sentence(1), place["x"]), ("b", sentence(1, 41), place["x"]), ("c", sentence(1, 42), place["y"])])
    if move == "update":
        texts.update("a", {"org": {"name": "y"}})
    else:
        texts.add([("a", sentence(1), place["y"])] + [(n, "", place["x"]) for n in range(20 * (move == "batch"))])
    assert list(texts.clusters()) == [("a", "a", 2), ("a", "c", 2)]
    assert [match.id for match in texts.search(sentence(1), where=["org.name=x", "desk=true"])] == ["b"]
    assert db.check() == []


def test_tenants_with_one_text_share_no_bucket(db):
    texts = db.create("texts", scope="tenant")
    texts.add((tenant, sentence(1), {"tenant": tenant}) for tenant in range(2000))
    assert (texts.stats().hottest_buckets[0], texts.stats().clusters) == (1, 0)
    assert texts.compare(1, 2).similarity == 1


def test_a_scope_must_be_named(db, sql, run, tmp_path):
    rows = [
        {"id": "a", "text": "words", "tenant": 1},
        {"id": "b", "text": "words"},
        {"id": "c", "text": "", "tenant": 1.5},
    ]
    file = oracle.write_jsonl(tmp_path / "in.jsonl", rows)
    assert 'line 2: the scope "tenant" has no value' in run("add", "texts", file, "--scope", "tenant", status=1).err
    assert run("add", "texts", file, "--skip-bad").lines[1] == "0,0,1,2"
    assert "--where tenant=VALUE" in run("search", "texts", "words", status=2).err
    assert len(run("search", "texts", "words", "--where", "tenant=1").lines) == 2
    texts = db["texts"]
    with pytest.raises(lshdb.BadRecordError, match="tenant"):
        texts.add({"d": "words"})
    with pytest.raises(lshdb.UsageError, match="tenant"):
        texts.update("a", {"tenant": None})
    for call in (
        "search('texts', 'words')",
        "add('texts', 'd', 'words')",
        "add('texts', 'd', '', '{\"tenant\": 1.5}')",
    ):
        with pytest.raises(psycopg.errors.InvalidParameterValue) as caught:
            sql(f"SELECT * FROM lshdb.{call}")
        assert '{"tenant": "value"}' in caught.value.diag.message_hint
    run("rebuild", "texts", "--no-scope")
    assert len(texts.search("words")) == texts.add({"d": "words"}).added == 1
    assert 'The document "d"' in run("rebuild", "texts", "--scope", "tenant", status=1).err
    assert (texts.settings.scope, len(texts)) == ((), 2)


@pytest.mark.parametrize("scope", [None, "n"])
@pytest.mark.parametrize("sizes", [(20, 60), (60, 20)])
def test_pairs_against_another_collection_in_sql(db, sql, scope, sizes):
    records = [(key, text, {"n": at % 2}) for at, (key, text) in enumerate(oracle.texts(80, words=60).items())]
    ours, theirs = db.create("ours", scope=scope), db.create("theirs", scope=scope, threshold=0.6)
    ours.add(records[: sizes[0]])
    theirs.add(records[-sizes[1] :])
    for threshold in (None, 0.6):
        found = sql("SELECT * FROM lshdb.pairs('ours', %s, against => 'theirs')", threshold)
        assert sorted(found) == sorted(ours.pairs(against=theirs, threshold=threshold)) != []
    db.create("other", unit="char")
    for other, hint in [("other", "Align"), ("ours", "Leave it out")]:
        with pytest.raises(psycopg.Error, match=hint):
            sql("SELECT * FROM lshdb.pairs('ours', against => %s)", other)


def test_compare_in_sql_agrees_with_python(sql):
    for a, b in [(TEXTS[0], text) for text in TEXTS] + [("", ""), ("C++ jobs", "c++ Jobs!"), ("?!", "?!")]:
        assert sql("SELECT lshdb.compare(%s, %s)", a, b) == [(lshdb.compare(a, b).similarity,)]


def test_a_filter_tells_scopes_apart_as_the_index_does(db):
    texts, tenants = db.create("texts", scope="t"), ["1.1", "1.10", 1000, "1000", 1e3, "1e3", True, "true", "True"]
    texts.add((at, "text", {"t": tenant}) for at, tenant in enumerate(tenants))
    for tenant, ids in {"1.1": "0", "1000": "234", "1e3": "5", "true": "67", "True": "8"}.items():
        for where in (f"t={tenant}", {"t": tenant}, f"t in {tenant},x"):
            assert "".join(document.id for document in texts.documents(where=where)) == ids
        assert "".join(match.id for match in texts.search("text", where=f"t={tenant}")) == ids
    assert (texts.count(where="t!=1.1"), texts.remove(where="t=1.1")) == (8, 1)
