"""Filters, against a plain evaluation in Python."""

import operator
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import lshdb
from lshdb.index import selecting
from lshdb.records import filters
from tests import oracle
from tests.oracle import sentence

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
# Each way of writing a value, with what it means.
SPELLED = [
    *(
        (number, Decimal(str(number)))
        for number in (7, -3, 2020, 0.5, 1e-7, 10**20, "7", "7.0", "2020", "-3", "1e3", "+.5")
    ),
    *(
        (f"2026-03-01{rest}", NOON)
        for rest in ("T12:00", " 12:00:00Z", "T13:30+01:30", "T07:00:00.000-05", " 12:00 UTC")
    ),
    *((day, NOON - 12 * HOUR) for day in ("2026-03-01", "2026/03/01", "2026. 3. 1.", "1 Mar 2026", "1st march 2026")),
    *((day, NOON + 19 * DAY + 12 * HOUR) for day in ("21-Mar-2026", "Mar 21 2026", "2026-3-21")),
    ("Sun 1 Mar 2026 07:00:00 EST", NOON),
    ("2026/1/5 12:00 pm", NOON - 55 * DAY),
    ("20 Dec 2026 13:00 +0100 (CET)", NOON + 294 * DAY),
    ("2026-03-02T01:00+14:00", NOON - HOUR),
    ("2026-02-28T23:00-14:00", NOON + HOUR),
    ("2025-12-31", NOON - 60 * DAY - 12 * HOUR),
    *((text, text) for text in ("wire", "Wire", "é", "100%", "it's", "2026-02-30x", "n/a")),
]
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def passes(stored, sign, wanted):
    """``stored`` is one of SPELLED, or None; ``wanted`` is a list of them."""
    if sign == "!=":
        return not passes(stored, "=", wanted)
    if stored is None:
        return False
    if sign not in ORDERS:
        return stored[1] in [meaning for _, meaning in wanted]
    bound = wanted[0][1]
    return type(stored[1]) is type(bound) and ORDERS[sign](stored[1], bound)


def some_conditions(generator):
    conditions = []
    for _ in range(generator.choice([1, 1, 2])):
        key, sign = generator.choice(["a", "B", "c.d"]), generator.choice(["=", "!=", " in ", *ORDERS])
        # Among dates, an order by text is refused.
        refused = datetime if key == "c.d" else str
        choices = [
            pair for pair in SPELLED if sign not in ORDERS or not (isinstance(pair[1], refused) or "02-30" in str(pair))
        ]
        conditions.append((key, sign, generator.sample(choices, 4 if sign == " in " else 1)))
    return conditions


@pytest.fixture
def corpus(db):
    generator, texts, values = random.Random(1), oracle.texts(120, words=60), {}
    records = []
    for key, text in texts.items():
        undated = [pair for pair in SPELLED if not isinstance(pair[1], datetime)]
        a, b, d = values[key] = [generator.choice([*pairs, None]) for pairs in (SPELLED, SPELLED, undated)]
        metadata = {name: value[0] for name, value in {"a": a, "b": b}.items() if value}
        records.append((key, text, metadata | {"c": {"d": d and d[0]}}))
    db.create("texts").add(records)
    return records, {key: dict(zip(["a", "B", "c.d"], row, strict=True)) for key, row in values.items()}


def test_every_command_agrees_with_python(db, corpus):
    (records, values), texts, generator, seen = corpus, db["texts"], random.Random(2), set()
    everything = oracle.scores(texts.pairs())
    for _ in range(120):
        conditions = some_conditions(generator)
        where = [key + sign + ",".join(str(value) for value, _ in wanted) for key, sign, wanted in conditions]
        ids = [key for key in values if all(passes(values[key][name], *rest) for name, *rest in conditions)]
        assert [document.id for document in texts.documents(where=where)] == ids, where
        assert texts.count(where=where) == len(ids)
        if len(ids) < 30:
            continue
        pairs = {pair: score for pair, score in everything.items() if set(pair) <= set(ids)}
        assert oracle.scores(texts.pairs(where=where)) == pairs
        members = list(texts.clusters(where=where))
        assert set(members) == oracle.components(pairs, ids)
        assert members == sorted(members, key=lambda row: (-row.size, ids.index(row.cluster), ids.index(row.id)))
        assert {row.id: row.duplicate_of for row in texts.dedup(where=where)} == oracle.greedy_duplicates(pairs, ids)
        found = [match for match in texts.search(records[0][1]) if match.id in ids]
        assert texts.search(records[0][1], where=where) == texts.search_many([records[0][1]], where=where)[0] == found
        seen |= {"pairs"} if pairs else set()
        seen |= {"matches"} if found else set()
    assert seen == {"pairs", "matches"}
    assert texts.remove(where=where) == len(ids)
    assert db.check() == []


@pytest.mark.parametrize("batch_size", [1, None])
def test_a_gate_counts_only_the_originals_that_pass(db, batch_size):
    generator, texts = random.Random(3), db.create("texts")
    records = [(key, text, {"n": generator.randrange(3)}) for key, text in oracle.texts(150, words=60).items()]
    texts.add(records)
    pairs, kept, expected = oracle.scores(texts.pairs()), records[:60], set()
    for record in records[60:]:
        if any((key, record[0]) in pairs and metadata["n"] > 0 for key, _, metadata in kept):
            expected.add(record[0])
        else:
            kept.append(record)
    texts.remove([record[0] for record in records[60:]])
    refused = texts.add(records[60:], skip_duplicates=True, where="n>0", batch_size=batch_size).duplicates
    assert {row.id for row in refused} == expected != set()
    assert all(texts[row.duplicate_of].metadata["n"] > 0 for row in refused)
    assert db.check() == []


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("code=007", "a"),
        ("code = 7", "bc"),
        ("code<8", "abc"),
        ("code='7.0'", "c"),
        ("code in ('007', x, 7)", "abc"),
        ("flag=true", "ab"),
        ({"flag": False}, "c"),
        ("flag != TRUE", "cd"),
        ("gone=null", "acd"),
        ("gone=", "acd"),
        ({"gone": None}, "ad"),
        ("gone<2026-03", "b"),
        ("gone>=2026-02", "b"),
        ("code not in 7, 007", "d"),
        ("gone<now", "b"),
        ({"gone": datetime(2026, 2, 1, tzinfo=UTC)}, "b"),
        ("made in=x=1", "d"),
        ("@added>now-1h", "abcd"),
        (["@updated <= now - 2 d"], ""),
    ],
)
def test_filters_are_read_as_people_write_them(db, where, ids):
    texts = db.create("texts")
    rows = [
        {"code": "007", "flag": True, "gone": None},
        {"code": 7, "flag": "True", "gone": "2026-02-01"},
        {"code": "7.0", "flag": "false", "gone": ""},
        {"made in": "x=1", "code": "2026-02-30"},
    ]
    texts.add((key, "text", metadata) for key, metadata in zip("abcd", rows, strict=True))
    assert "".join(document.id for document in texts.documents(where=where)) == ids
    assert "".join(match.id for match in texts.search("text", where=where)) == ids


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"year": {"$gt": 2000}}, "KEY<=V"),
        ('{"$gt": 2000}', "KEY<=V"),
        ("year", "KEY<=V"),
        ("=2020", "KEY<=V"),
        ("year=>2020", "KEY<=V"),
        ("year>2000 and year<2030", "one condition at a time"),
        ("published<01/02/2026", "2026-03-04"),
        ("published<2026-02-30", "2026-03-04"),
        ("published<now-1w", "now-30d"),
        ("published<now-999999999d", "now-30d"),
        ("@added<2020", "2026-03-04"),
        *(
            (f"year!={value}", "in quotes")
            for value in ("'a' and year!='b'", "1,2", "=1", "1 or year is null", "1&a=2")
        ),
        (7, "KEY<=V"),
        ("yaer=2020", "keys are more.inside, published, year, @added"),
        ("published<2027", 'a number.* "2026-02-01"'),
        ("published<yesterday", "holds dates"),
        ("year<2026-01-01", "a date or a time"),
        ({"year": [2020, 2021]}, "a list"),
    ],
)
def test_what_could_mean_nothing_is_refused(db, where, message):
    texts = db.create("texts")
    texts.add([("a", "text", {"year": 2020, "published": "2026-02-01", "more": {"inside": 1}})])
    texts.add([("b", "text", {"published": "unknown"})])
    uses = [texts.remove, texts.count, texts.documents, texts.signatures, texts.pairs, texts.clusters, texts.dedup]
    uses += [
        lambda where: texts.dedup(where=where, delete=True),
        lambda where: texts.search_many(["text"], where=where),
    ]
    for use in uses:
        with pytest.raises(lshdb.UsageError, match=message):
            use(where=where)
    assert len(texts) == 2


def test_an_index_on_a_key_serves_a_filter(db, sql):
    texts = db.create("texts")
    texts.add((day, str(day), {"published": (NOON + day * DAY).isoformat()}) for day in range(3000))
    sql("""CREATE INDEX by_date ON lshdb.records ((metadata ->> 'published') COLLATE "C")""")
    sql("ANALYZE lshdb.records")
    try:
        clause, parameters = selecting.clause(filters.parse("published<2026-03-05"))
        with db._connections.session() as session:
            assert "by_date" in str(session.rows(f"EXPLAIN SELECT id FROM lshdb.records WHERE {clause}", **parameters))
        assert texts.remove(where="published<2026-03-05") == 4
    finally:
        sql("DROP INDEX lshdb.by_date")


@pytest.mark.parametrize(
    ("keep", "kept"), [("min:score", "c"), ("max:score", "b"), ("min:day", "d"), ("MAX:@added", "e")]
)
def test_dedup_keeps_by_a_value(db, keep, kept):
    texts = db.create("texts")
    values = [("n/a", None), ("10", "2026-03-01T10:00Z"), (9, ""), (10, "2026-03-01T11:00+02:00"), (None, None)]
    for key, (score, day) in zip("abcde", values, strict=True):
        texts.add([(key, sentence(1, 80 + ord(key) % 2), {"score": score, "day": day})])
    assert {row.duplicate_of for row in texts.dedup(keep=keep, delete=True)} == {kept}
    assert [document.id for document in texts] == [kept]
    for wrong in ("min:scor", "min:", "best"):
        with pytest.raises(lshdb.UsageError, match=r"keys are|min:KEY"):
            texts.dedup(keep=wrong)


def test_dedup_puts_years_and_months_among_dates_and_refuses_other_forms(db):
    texts = db.create("texts")
    texts.add((day, "text", {"day": day}) for day in ("2026-04-02", "2027", "2026-03"))
    assert [next(texts.dedup(keep=keep)).duplicate_of for keep in ("min:day", "max:day")] == ["2026-03", "2027"]
    for day in ("9/3/25", "01/02/2026", "March 2025", "31 Feb 2025"):
        texts.update("2027", {"day": day})
        with pytest.raises(lshdb.UsageError, match="no sure place"):
            texts.dedup(keep="min:day", delete=True)
    assert len(texts) == 3


def test_update_takes_a_key_as_a_filter_does(db):
    texts = db.create("texts")
    texts.add([("a", "text", {"user.id": 5, "source": "wire"})])
    texts.update("a", {"User.ID": 6, "Source": "blog", "new.inner": {"example.org": 1}})
    assert texts["a"].metadata == {"user.id": 6, "source": "blog", "new": {"inner": {"example.org": 1}}}


@pytest.mark.parametrize("store_text", [True, False])
def test_update_merges_metadata(db, run, store_text):
    texts, record = db.create("texts", store_text=store_text), ("a", sentence(1), {"n": 1, "in": {"x": 1, "y": 2}})
    texts.add([record, ("b", sentence(1)), ("blank", "")])
    assert [texts.update("a", {"m": [2], "in": {"x": None, "z": 3}}) for _ in range(2)] == [True, False]
    assert run("update", "texts", "a", "--set", "in.y=007", "--set", "n=").lines == ["updated", "1"]
    assert texts["a"] == ("a", sentence(1) if store_text else None, {"m": [2], "in": {"y": "007", "z": 3}})
    assert texts.update("blank", {"n": 1})
    assert (list(texts.clusters()), db.check()) == ([("a", "a", 2), ("a", "b", 2)], [])
    assert texts.add([(*record[:2], texts["a"].metadata)]).unchanged == texts.add([record]).updated == 1
    assert "no document" in run("update", "texts", "c", "--set", "n=1", status=1).err
    assert "KEY=VALUE" in run("update", "texts", "a", "--set", "n", status=2).err
    with pytest.raises(lshdb.UsageError, match="8 MiB"):
        [texts.update("a", {key: "x" * (5 << 20)}) for key in "pq"]


def test_a_follower_leaves_rows_out_and_drops_those_that_stop_passing(db, sql, run):
    sql(
        """CREATE TABLE posts (id integer PRIMARY KEY, text text, "Deleted" timestamptz, extra jsonb, tenant integer)"""
    )
    try:
        columns = "n, 'text', NULL, jsonb_build_object('rate', n || '%'), n / 3"
        sql(f"INSERT INTO posts SELECT {columns} FROM generate_series(1, 6) n")
        sql("""UPDATE posts SET "Deleted" = now() WHERE id = 1""")
        conditions = ["--where", "deleted=null", "--where", "extra.rate!=6%"]
        run("follow", "posts", "--table", "posts", "--scope", "tenant", *conditions, "--once")
        posts = db["posts"]
        assert ([document.id for document in posts], posts.stats().clustered) == (list("2345"), 3)
        sql("""UPDATE posts SET "Deleted" = CASE id WHEN 3 THEN now() END WHERE id IN (1, 3)""")
        sql("UPDATE posts SET tenant = NULL WHERE id = 5")
        assert posts.follow(once=True)[:5] == (1, 0, 0, 2, 1)
        assert (sorted(document.id for document in posts), db.check()) == (list("124"), [])
        for where, message in [
            ("gone=1", "no column"),
            ("deleted>now-1d", "judged when it changes"),
            ("deleted>2026", "a number"),
            ("extra.rat=1", "has the key"),
            ("text=other", "would empty"),
        ]:
            with pytest.raises(lshdb.UsageError, match=message):
                posts.follow("posts", where=where, once=True)
        assert posts.follow("posts", once=True).added == 2
    finally:
        db.drop("posts")
        sql("DROP TABLE posts")


DATE_PIECES = [
    *("2026", "1999", "0000", "1", "02", "13", "30", "31", "1st", "Mar", "MAY", "sept.", "feb", "Mon, ", "Sunday "),
    *("/", "-", ".", ". ", " ", " ", ", "),
]
TIMES = ["", "", " 9:01", " 24:00", ", 12:30 AM", " 09:01:00 +0000", " at 1:02:03.5pm pdt", "T01:02Z", " 1:61", " x"]


def test_sql_and_python_read_the_same_dates(sql):
    generator = random.Random(1)
    numbers, marks = DATE_PIECES[:13], DATE_PIECES[15:]
    texts = [
        generator.choice(["", "", *DATE_PIECES[13:15]])
        + "".join(generator.choice(pieces) for pieces in (numbers, marks, numbers, marks, numbers))
        + generator.choice(TIMES)
        for _ in range(30_000)
    ]
    in_sql = sql("SELECT lshdb._typed(text, true) -> 'microseconds' FROM unnest(%s::text[]) AS text", texts)
    epoch, in_python = datetime(1970, 1, 1, tzinfo=UTC), [filters.typed(text, is_order=True) for text in texts]
    expected = [(v - epoch) // timedelta(microseconds=1) if isinstance(v, datetime) else None for v in in_python]
    assert [text for text, (ours,), theirs in zip(texts, in_sql, expected, strict=True) if ours != theirs] == []
    assert sum(value is not None for value in expected) > 200


def test_the_first_published_is_kept_however_its_date_is_written(run, tmp_path):
    days = ["2026/04/01", "6 Apr 2026", "Mon, 2 Mar 2026 09:01:00 +0000", "April 3, 2026"]
    oracle.write_jsonl(tmp_path / "a.jsonl", [{"id": at, "text": "words", "day": day} for at, day in enumerate(days)])
    assert [line.split(",")[4] for line in run("clean", "a.jsonl", "--keep", "min:day").lines[1:]] == ["2"] * 3
    run("add", "c", "a.jsonl")
    assert [line[0] for line in run("export", "c", "--where", "day>=2026/04/02").lines[1:]] == ["1", "3"]
    assert "cannot read" in run("export", "c", "--where", "day>=02/03/2026", status=2).err
