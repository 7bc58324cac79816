"""What an application in another language has in SQL gives the answers that Python does."""

from datetime import timedelta

import pytest
from psycopg import errors

from tests import oracle
from tests.oracle import sentence


@pytest.mark.parametrize("options", [{}, {"containment": True}, {"bands": 2, "rows": 20}])
@pytest.mark.parametrize("measure", ["jaccard", "containment"])
def test_the_nearest_documents_and_containment(db, sql, options, measure):
    texts = db.create("texts", **options)
    documents = oracle.texts(40)
    texts.add(documents)
    search = "SELECT id, similarity FROM lshdb.search('texts', %s::text, top => %s::integer, measure => %s)"
    found = 0
    for query in [*list(documents.values())[:8], documents["d0"][:90], "nothing like it", ""]:
        for top in (None, 1, 5):
            expected = [match[:2] for match in texts.search(query, top=top, measure=measure)]
            assert sql(search, query, top, measure) == expected
            found += len(expected)
    assert found > 50


def test_the_gate_over_a_window_of_time(db, sql):
    texts = db.create("texts")
    texts.add({"old": sentence(1)})
    ((added,),) = sql("SELECT added_at FROM lshdb.documents")
    gate = (
        "SELECT status, duplicate_of FROM lshdb.add('texts', %s::text, %s::text, skip_duplicates => true, since => %s)"
    )
    assert sql(gate, "a", sentence(1, 41), added) == [("duplicate", "old")]
    assert sql(gate, "b", sentence(1, 41), added + timedelta(microseconds=1)) == [("added", None)]
    assert sql(gate, "c", sentence(1, 42), added + timedelta(microseconds=1)) == [("duplicate", "b")]
    assert [member.id for member in texts.clusters()] == ["old", "b"]


def test_a_change_of_metadata(db, sql):
    texts = db.create("texts", scope="tenant")
    texts.add([(1, sentence(1), {"tenant": "a", "kept": 1}), (2, sentence(1), {"tenant": "b"})])
    update = """SELECT lshdb.update('texts', 1, '{"tenant": "b"}')"""
    assert [sql(update), sql(update)] == [[(True,)], [(False,)]]
    assert texts["1"].metadata == {"tenant": "b", "kept": 1}
    assert (list(texts.pairs()), db.check()) == ([("1", "2", 1.0)], [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("search('texts', 'a'::text, top => 0)", "at least one"),
        ("search('texts', 'a'::text, measure => 'cosine')", "jaccard or containment"),
        ("add('texts', 1, 'a'::text, since => now())", "skip_duplicates"),
        ("update('texts', 1, '[]')", "no JSON object"),
        ("update('texts', 1, '{}')", "has no document '1'"),
    ],
)
def test_bad_arguments_get_a_hint(db, sql, call, message):
    db.create("texts")
    with pytest.raises((errors.InvalidParameterValue, errors.NoDataFound), match=message):
        sql(f"SELECT * FROM lshdb.{call}")
