"""What differs on Citus. On one server, these check the other side of each difference."""

import psycopg
import pytest

import lshdb
from tests import oracle


def test_distribute_needs_a_cluster_and_may_be_repeated(db, distributed):
    texts = db.create("texts")
    texts.add(oracle.texts(50))
    if distributed:
        db.distribute()
        assert len(texts.stats().node_bytes) >= 2
    else:
        with pytest.raises(lshdb.LshdbError, match="has no Citus"):
            db.distribute()
        assert texts.stats().node_bytes == {}


def test_only_an_ordinary_table_can_be_followed(db, sql, distributed):
    sql("CREATE TABLE spread (id integer, text text); CREATE VIEW seen AS SELECT * FROM spread")
    try:
        if distributed:
            sql("SELECT create_distributed_table('spread', 'id')")
        with pytest.raises(lshdb.UsageError, match=r"sync with lshdb\.read_query"):
            db.create("texts").follow("spread" if distributed else "seen", once=True)
    finally:
        sql("DROP TABLE spread CASCADE")


def test_a_lateral_call_from_lshdbs_own_view(db, sql, distributed):
    db.create("texts").add({"a": "some words", "b": "some words"})
    join = "SELECT d.id, m.id FROM {} d, LATERAL lshdb.similar_to('texts', d.id) m ORDER BY 1"
    assert sql("WITH mine AS MATERIALIZED (SELECT id FROM lshdb.documents) " + join.format("mine")) == [
        ("a", "b"),
        ("b", "a"),
    ]
    if distributed:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="MATERIALIZED"):
            sql(join.format("lshdb.documents"))
