"""The SQL interface, and the rule that its sketch equals Python's."""

import json

import psycopg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from psycopg.conninfo import make_conninfo

import lshdb
from lshdb.settings import resolve
from lshdb.sketch.banding import Banding
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import shingle
from lshdb.sketch.text.rules import IGNORABLE, compose
from tests import oracle
from tests.servers import scratch_role, standby_of

TEXTS = oracle.texts(60)
TRICKY = (
    "aAßİıΣςǰΐ ,'\n\u00ad\u200b\ufe0f\u0301\u0323\u0345ｶﾞ가\u1100\u1161\u11a7\u11a8"
    "ㅋㅠ字ทำี่ﬁ½㍿´😀\U0001fae0\u2c2f\ua7f2\U0001d400"
)
characters = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
any_text = st.text(characters | st.sampled_from(TRICKY), max_size=40) | st.text(TRICKY, max_size=12)
SKETCH = """SELECT shingles, confirm, signature, lshdb._band_hashes(signature, 3, 0)
            FROM lshdb._shingle({}, %s), lshdb._minhash(shingles, 6) AS signature"""


def assert_same_sketch(row, sets):
    assert row[:2] == (sets.shingles[0].tolist(), sets.confirm[0].tolist())
    if row[0]:
        assert row[2:] == (signatures(sets.shingles, 6)[0].tolist(), Banding(2, 3).hash_sets(sets)[0].tolist())


@settings(max_examples=600)
@given(any_text, st.sampled_from(["word", "char"]), st.integers(1, 5))
@example("가\u11a7 e\u00ad\u0301 \u0301", "word", 1)
def test_sql_sketches_text_as_python_does(sql, text, unit, size):
    (row,) = sql(SKETCH.format("lshdb._text_tokens(%s, %s)"), text, unit, size)
    assert_same_sketch(row, shingle([text], unit, size))


MARKUP = [*"+-*/&²#!=<>.,$%1a \n\r", "--", "==", "++", "000", "c#", "https://x.y/", "www.", "<a@b>", "é", "™", "€", "ـ"]
MARKUP += [*"^(){", "**", "//", "b", " * ", " / "]
TAGS = [
    *"<>&;/a1+ \n",
    "<p>",
    "<a\nb>",
    "<!--",
    "-->",
    "<Script>",
    "</script>",
    "&amp;",
    "&lt;",
    "&#39;",
    "&nbsp;",
    "é",
]
ALPHABETS = [*"aoPcgоРсаяοΡλ é,1", " ", " "]


@settings(max_examples=700)
@given(
    st.one_of(st.lists(st.sampled_from(some), max_size=16).map("".join) for some in (MARKUP, TAGS, ALPHABETS))
    | any_text,
    st.sampled_from(["word", "char"]),
    st.sampled_from(
        [{}, {}, {"word_rules": 1}, {"word_rules": 2}, {"template": ["a", "1 +"]}, *({"ignore": n} for n in IGNORABLE)]
    ),
)
def test_sql_follows_any_word_rules_as_python_does(sql, text, unit, options):
    chosen = resolve({"unit": unit, "shingle_size": 2, **options})
    statement = SKETCH.format("lshdb._text_tokens(%s, %s, %s::jsonb)")
    (row,) = sql(statement, text, unit, json.dumps(chosen.rules.data), 2)
    assert_same_sketch(row, chosen.shingle([text]))


def test_the_default_rules_are_the_same_data_in_both(sql):
    assert sql("SELECT lshdb._default_rules()") == [(compose(),)]


@given(st.lists(any_text, max_size=12))
def test_sql_sketches_items_as_python_does(sql, items):
    (row,) = sql(SKETCH.format("lshdb._item_tokens(%s::text[])"), items, 1)
    assert_same_sketch(row, shingle([items], "item", 1))


def test_sql_and_python_agree_on_every_assigned_character(sql):
    points = [
        *range(1, 0x3500),
        *range(0xA000, 0xAD00),
        *range(0xD700, 0xD800),
        *range(0xF900, 0x12000),
        *range(0x1D000, 0x1FC00),
    ]
    text = "".join(f"{chr(point)}{'a ' * (point % 3)}" for point in points)
    (row,) = sql(SKETCH.format("lshdb._text_tokens(%s, 'word')"), text, 2)
    assert_same_sketch(row, shingle([text], "word", 2))


def load(db):
    texts = db.create("texts")
    texts.add([*((key, text, {"n": 1}) for key, text in TEXTS.items()), ("blank", "")])
    db.create("letters", unit="char").add(TEXTS)
    db.create("sets", unit="item").add({"a": [1, 2, 3, 4, 5], "b": [1, 2, 3, 4]})
    db["sets"].review([("b", "a", "same")])
    return texts


def assert_analysts_see_what_python_does(url, db):
    texts = db["texts"]
    with psycopg.connect(url, options="-c search_path=") as connection:
        connection.read_only = True

        def rows(statement, *parameters):
            return connection.execute(statement, parameters).fetchall()

        for key in ("d0", "d7", "blank"):
            text = TEXTS.get(key, "")
            for threshold in (None, 0.3, 0.9):
                assert rows("SELECT * FROM lshdb.search('texts', %s, %s)", text, threshold) == texts.search(
                    text, threshold=threshold
                )
                assert rows("SELECT * FROM lshdb.similar_to('texts', %s, %s)", key, threshold) == texts.similar_to(
                    key, threshold=threshold
                )
            assert rows("SELECT * FROM lshdb.search('letters', %s)", text) == db["letters"].search(text)
        assert rows("SELECT id, similarity FROM lshdb.search('sets', ARRAY['1', '2', '3', '4'])") == [
            ("b", 1),
            ("a", 0.8),
        ]
        assert sorted(rows("SELECT * FROM lshdb.pairs('texts')")) == sorted(texts.pairs()) != []
        assert sorted(rows("SELECT * FROM lshdb.pairs('texts', 0.9)")) == sorted(texts.pairs(threshold=0.9))
        assert sorted(rows("SELECT cluster, id, size FROM lshdb.clusters WHERE collection = 'texts'")) == sorted(
            texts.clusters()
        )
        assert rows("SELECT other FROM lshdb.candidates WHERE collection = 'sets' AND id = 'a'") == [("b",)]
        assert rows("SELECT id_a, id_b, verdict FROM lshdb.reviews") == [("a", "b", "same")]
        assert rows("SELECT name, documents FROM lshdb.collections ORDER BY 1") == [
            ("letters", 60),
            ("sets", 2),
            ("texts", 61),
        ]
        a, b, similarity = min(texts.pairs(), key=lambda pair: pair.similarity)
        assert rows("SELECT lshdb.similarity('texts', %s, %s)", a, b) == [(similarity,)]
        signature = dict(rows("SELECT id, signature FROM lshdb.documents WHERE collection = 'texts'"))
        assert signature["d0"] == next(texts.signatures()).signature
        assert rows("SELECT lshdb.estimate(%s, %s)", signature[a], signature[b]) == [(texts.compare(a, b).estimate,)]
        lateral = "SELECT m.id FROM unnest(%s::text[]) AS mine (body), LATERAL lshdb.search('texts', mine.body) AS m"
        assert rows(lateral, [TEXTS["d0"], None]) == [match[:1] for match in texts.search(TEXTS["d0"])]


def test_a_granted_role_reads_everything_and_changes_nothing(url, db):
    load(db)
    with scratch_role(url) as (role, role_url):
        with pytest.raises(lshdb.DatabaseError, match=r"permission denied.*lshdb grant"):
            lshdb.connect(role_url)["texts"]
        db.grant(role)
        assert_analysts_see_what_python_does(role_url, db)
        with lshdb.connect(role_url) as reader:
            assert reader["texts"].stats().documents == 61
            assert reader.check() == []
            with pytest.raises(lshdb.DatabaseError, match="--write"):
                reader["texts"].remove("d0")
            writable = """SELECT relname FROM pg_class WHERE relnamespace = 'lshdb'::regnamespace
                          AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')"""
            assert reader.sql(writable).rows == []
            db.grant(role, write=True)
            reader.create("own").add(TEXTS)
            reader["own"].rebuild(threshold=0.5)
            reader.drop("own")
            db.grant(role, revoke=True)
            with pytest.raises(lshdb.DatabaseError, match="permission denied"):
                reader.list()


def test_a_streaming_standby_answers_reads(private_url, empty_url):
    with lshdb.connect(empty_url) as db, scratch_role(empty_url) as (role, role_url):
        load(db)
        db.grant(role)
        with standby_of(private_url) as host, lshdb.connect(make_conninfo(role_url, host=host)) as standby:
            assert standby.sql("SELECT pg_is_in_recovery()").rows == [(True,)]
            assert oracle.state(standby["texts"]) == oracle.state(db["texts"])
            assert standby.sql("TABLE lshdb.health").rows == db.sql("TABLE lshdb.health").rows != []
            assert_analysts_see_what_python_does(make_conninfo(role_url, host=host), db)


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        ("search('nothing', 'text')", "lshdb.collections"),
        ("similar_to('texts', 'nobody')", "lshdb.documents"),
        ("similarity('texts', 'd0', 'nobody')", "lshdb.documents"),
        ("pairs('texts', 0.5)", "--exact"),
        ("search('texts', 'text', 80)", "at most 1"),
        ("search('sets', 'text')", "text[]"),
    ],
)
def test_an_error_from_sql_has_a_hint(db, sql, call, hint):
    load(db)
    with pytest.raises(psycopg.Error) as caught:
        sql(f"SELECT * FROM lshdb.{call}")
    assert hint in caught.value.diag.message_hint


def test_every_object_has_a_comment_and_every_function_that_only_reads_is_parallel_safe(sql):
    ours = "'lshdb'::regnamespace AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')"
    functions = sql(
        "SELECT obj_description(oid, 'pg_proc'), provolatile, proparallel "
        f"FROM pg_proc WHERE NOT prosecdef AND pronamespace = {ours}"
    )
    assert len(functions) > 20
    assert all(comment and (volatility == "v" or parallel == "s") for comment, volatility, parallel in functions)
    public = f"pronamespace = {ours} AND obj_description(oid, 'pg_proc') NOT LIKE 'Internal%'"
    assert sql(f"SELECT DISTINCT proname FROM pg_proc WHERE provolatile = 'v' AND {public} ORDER BY 1") == [
        ("add",),
        ("remove",),
        ("review",),
        ("update",),
    ]
    bare = f"""SELECT relname FROM pg_class
               WHERE relkind IN ('r', 'v') AND obj_description(oid) IS NULL AND relnamespace = {ours}"""
    assert sql(bare) == [("alembic_version",)]
