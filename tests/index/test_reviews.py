"""Verdicts on pairs, and the pairs that are new. test_history.py checks verdicts in random histories."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest

import lshdb
from tests import oracle
from tests.servers import scratch_role

TEXTS = oracle.texts(50, seed=3)
BILL = oracle.sentence(1)
BILLS = {"a": f"{BILL} one", "b": f"{BILL} two"}


@pytest.fixture(params=[16, 0], ids=["small writes", "batches"])
def engine(request, monkeypatch):
    monkeypatch.setattr("lshdb.index.write.singly.MOST_DOCUMENTS", request.param)


@pytest.fixture
def bills(db):
    bills = db.create("bills")
    bills.add(BILLS)
    bills.review([("a", "b", "different")])
    return bills


def test_every_listing_leaves_out_exactly_the_pairs_that_were_judged_different(db, sql):
    texts = db.create("texts", threshold=0.6)
    texts.add(TEXTS | dict.fromkeys(["copy 1", "copy 2", "copy 3"], TEXTS["d0"]))
    ways = [{}, {"exact": True}, {"candidates": True}, {"where": "@added>now-1d"}, {"since": "2020-01-01"}]
    before = [oracle.scores(texts.pairs(**way)) for way in ways]
    nearest = {key: texts.similar_to(key, top=60) for key in TEXTS}
    clusters = list(texts.clusters())
    shuffled = random.Random(1).sample(sorted(before[0]), len(before[0]))
    different = {frozenset(pair) for pair in [*shuffled[::2], ("copy 1", "copy 2")]}
    same = {frozenset(pair) for pair in shuffled[1:20:2]} - different
    given = [(*pair, "different") for pair in different] + [(*pair, "same") for pair in same]
    assert texts.review(given) == (len(same), len(different), 0)

    for way, pairs in zip(ways, before, strict=True):
        assert oracle.scores(texts.pairs(**way)) == oracle.without(pairs, different)
        assert oracle.scores(texts.pairs(unreviewed=True, **way)) == oracle.without(pairs, different | same)
    left = oracle.without(before[0], different)
    assert oracle.scores(sql("SELECT * FROM lshdb.pairs('texts')")) == left
    assert list(texts.clusters()) == clusters

    neighbours = list(texts.pairs(top=2))
    for key, matches in nearest.items():
        matches = [match for match in matches if frozenset([key, match.id]) not in different]
        assert texts.similar_to(key, top=2) == matches[:2]
        assert [pair.id_b for pair in neighbours if pair.id_a == key] == [match.id for match in matches[:2]]
        expected = [match for match in matches if match.similarity >= 0.6]
        assert sql("SELECT * FROM lshdb.similar_to('texts', %s)", key) == texts.similar_to(key) == expected

    matched = oracle.scores(texts.pairs(one_to_one=True))
    taken = [key for pair in matched for key in pair]
    assert matched.items() <= left.items()
    assert len(taken) == len(set(taken))
    for pair, score in left.items():  # Each pair is taken, or lost a document to one that is as good.
        assert any(set(pair) & set(other) and better >= score for other, better in matched.items())

    dropped = oracle.greedy_duplicates(left, [document.id for document in texts])
    assert {row.id: row.duplicate_of for row in texts.dedup()} == dropped
    assert texts.stats().duplicates == len(dropped)


def test_identical_texts_that_were_judged_different_both_stay(db):
    texts = db.create("texts")
    texts.add(dict.fromkeys("ab", BILL))
    texts.review([("a", "b", "different")])
    assert list(texts.dedup(delete=True)) == []
    assert texts.stats().duplicates == 0
    assert [(member.is_kept, member.match.id) for member in texts.survey().families[0].members] == [
        (True, "b"),
        (True, "a"),
    ]


@pytest.mark.parametrize("gone", ["b", "ab"])
def test_a_document_that_comes_back_is_not_refused_for_the_other(bills, engine, gone):
    bills.remove(list(gone))
    assert bills.add({key: BILLS[key] for key in gone}, skip_duplicates=True).added == len(gone)
    assert list(bills.pairs()) == []


def test_it_is_still_refused_for_a_copy_of_the_other_and_with_another_text(bills, engine):
    bills.remove("b")
    assert bills.add({"b": f"{BILL} three"}, skip_duplicates=True).duplicates[0].duplicate_of == "a"
    bills.add({"copy": BILLS["a"]})
    assert bills.add({"b": BILLS["b"]}, skip_duplicates=True).duplicates[0].duplicate_of == "copy"


def test_the_gate_spares_it_beside_an_edit_of_the_other_only_until_that_edit(bills, engine):
    bills.remove("b")
    edit = ("a", f"{BILL} four")
    assert bills.add([("b", BILLS["b"]), edit], skip_duplicates=True)[:2] == (1, 1)
    bills.review([("a", "b", "different")])
    bills.remove("b")
    assert bills.add([("a", BILLS["a"]), ("b", BILLS["b"])], skip_duplicates=True).duplicates[0].id == "b"


@pytest.mark.parametrize("store_text", [True, False])
def test_a_verdict_outlasts_metadata_and_a_rebuild_but_not_an_edit(db, sql, engine, store_text):
    bills = db.create("bills", store_text=store_text)
    bills.add({"a": BILLS["a"]})
    sql("SELECT lshdb.add('bills', 'b', %s)", BILLS["b"])
    sql("SELECT lshdb.review('bills', 'b', 'a', ' Different')")
    bills.add([(key, text, {"read": 1}) for key, text in BILLS.items()])
    bills.update("b", {"read": 2})
    bills.rebuild(threshold=0.7)
    assert list(bills.pairs()) == []
    bills.add({"a": BILLS["a"].upper()})  # Its words stay the same.
    bills.add({"a": BILLS["a"]})
    assert len(list(bills.pairs())) == 1


def test_sql_may_write_the_same_text_again_and_is_spared_by_the_gate(bills, sql):
    sql("SELECT lshdb.add('bills', 'a', %s, '{\"read\": 1}'), lshdb.remove('bills', 'b')", BILLS["a"])
    assert sql("TABLE lshdb.reviews") == []
    assert sql("SELECT status FROM lshdb.add('bills', 'b', %s, skip_duplicates => true)", BILLS["b"]) == [("added",)]
    assert sql("SELECT id_a, id_b, verdict FROM lshdb.reviews") == [("a", "b", "different")]


def test_verdicts_belong_to_one_collection_and_go_with_it_or_with_a_vacuum(db, bills, sql):
    other = db.create("other")
    other.add(BILLS)
    assert len(list(other.pairs())) == len(other.similar_to("a")) == 1
    other.review([("a", "b", "same")])
    other.remove("b")
    db.vacuum()
    assert sql("SELECT collection FROM lshdb.verdicts") == [("bills",)]
    db.drop("bills")
    assert sql("TABLE lshdb.verdicts") == []


def test_a_followed_table_can_be_reviewed_with_its_own_texts(db, sql):
    sql("CREATE TABLE reviewed (id text PRIMARY KEY, text text)")
    try:
        sql("INSERT INTO reviewed VALUES ('a', %s), ('b', %s)", *BILLS.values())
        bills = db.create("bills")
        bills.follow("reviewed", once=True)
        (pair,) = bills.pairs(with_text=True)
        assert {pair.text_a, pair.text_b} == set(BILLS.values())
        bills.review([pair._replace(verdict="different")])
        assert list(bills.pairs()) == []
        sql("UPDATE reviewed SET text = text || ' more' WHERE id = 'a'")
        bills.rebuild(shingle_size=2)
        assert len(list(bills.pairs())) == 1
    finally:
        db.drop("bills")
        sql("DROP TABLE reviewed")


def test_the_view_says_who_and_when_and_a_repeated_verdict_changes_neither(url, db, bills, sql):
    with scratch_role(url) as (role, role_url), psycopg.connect(role_url, autocommit=True) as analyst:
        db.grant(role)
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="--write"):
            analyst.execute("SELECT lshdb.review('bills', 'a', 'b', 'same')")
        db.grant(role, write=True)
        analyst.execute("SELECT lshdb.review('bills', 'a', 'b', 'same')")
        before = sql("SELECT reviewed_by, reviewed_at FROM lshdb.reviews")
        bills.review([("b", "a", "same")])
        assert sql("SELECT reviewed_by, reviewed_at FROM lshdb.reviews") == before
        assert before[0][0] == role
        analyst.execute("SELECT lshdb.review('bills', 'a', 'b', NULL)")
        assert sql("TABLE lshdb.reviews") == []


@pytest.mark.parametrize(
    "call", ["'a', 'b', 'maybe'", "'a', 'a', 'same'", "'a', NULL, 'same'", "'a', 'nobody', 'same'"]
)
def test_sql_refuses_a_bad_verdict_with_a_hint(bills, sql, call):
    with pytest.raises(psycopg.Error) as caught:
        sql(f"SELECT lshdb.review('bills', {call})")
    assert caught.value.diag.message_hint


def test_an_edit_that_waits_for_a_review_makes_it_lapse(url, db, sql):
    bills = db.create("bills")
    bills.add(BILLS)
    with ThreadPoolExecutor(1) as thread, psycopg.connect(url) as reviewer:
        reviewer.execute("SELECT lshdb.review('bills', 'a', 'b', 'different')")
        editing = thread.submit(bills.add, {"a": f"{BILL} five"})
        with pytest.raises(TimeoutError):
            editing.result(0.2)
    assert editing.result(10).updated == 1
    assert len(list(bills.pairs())) == 1


def test_since_lists_the_pairs_with_a_recent_document(db, sql):
    texts, other = db.create("texts", threshold=0.6), db.create("other", threshold=0.6)
    older = dict(list(TEXTS.items())[:30])
    texts.add(older | {"old copy": TEXTS["d0"]})
    other.add(older)
    ((since,),) = sql("SELECT clock_timestamp()")
    recent = {key: text for key, text in TEXTS.items() if key not in older}
    recent |= {"d1": f"{TEXTS['d1']} edited", "new copy": TEXTS["d0"], "newer copy": TEXTS["d0"]}
    texts.add(recent)

    for way in [{}, {"threshold": 0.9}, {"exact": True}, {"top": 1}, {"one_to_one": True}, {"where": "@added>now-1d"}]:
        every = (
            oracle.scores(texts.pairs(**way))
            if "top" not in way
            else {pair[:2]: pair[2] for pair in texts.pairs(**way)}
        )
        expected = [(*pair, score) for pair, score in every.items() if recent.keys() & pair]
        assert sorted(texts.pairs(since=since, **way)) == sorted(expected)
        assert 0 < len(expected) < len(every)
    across = sorted(pair for pair in other.pairs(against=texts) if pair.id_b in recent)
    assert sorted(other.pairs(against=texts, since=since)) == across != []
    assert list(texts.pairs(since=datetime(2999, 1, 1, tzinfo=UTC))) == list(texts.pairs(since="now+1d")) == []
    with pytest.raises(lshdb.UsageError, match="since cannot read 'last week'"):
        texts.pairs(since="last week")


def test_since_never_spells_out_the_pairs_of_older_copies(db, sql, monkeypatch):
    texts = db.create("texts")
    texts.add(dict.fromkeys(range(300), BILL))
    ((since,),) = sql("SELECT clock_timestamp()")
    texts.add({"new": BILL})
    made = []
    monkeypatch.setattr("lshdb.index.search.pair_rows.as_pair", made.append)
    list(texts.pairs(since=since))
    assert len(made) == 300
