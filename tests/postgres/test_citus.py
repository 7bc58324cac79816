"""What differs on Citus. Give a coordinator's URL in ``LSHDB_TEST_DB`` to run these."""

import psycopg
import pytest

import lshdb
from tests import oracle


@pytest.fixture(autouse=True)
def needs_citus(distributed):
    if not distributed:
        pytest.skip("LSHDB_TEST_DB is no Citus coordinator.")


def test_distribute_spreads_the_tables_and_may_be_repeated(db):
    texts = db.create("texts")
    texts.add(oracle.texts(50))
    db.distribute()
    assert len(texts.stats().node_bytes) >= 2


def test_a_distributed_table_cannot_be_followed(db, sql):
    sql("CREATE TABLE spread (id integer, text text)")
    try:
        sql("SELECT create_distributed_table('spread', 'id')")
        with pytest.raises(lshdb.UsageError, match=r"sync with lshdb\.read_query"):
            db.create("texts").follow("spread", once=True)
    finally:
        sql("DROP TABLE spread")


def test_a_lateral_call_from_a_distributed_view_names_the_way_that_works(db, sql):
    db.create("texts").add({"a": "some words", "b": "some words"})
    join = "SELECT d.id, m.id FROM {} d, LATERAL lshdb.similar_to('texts', d.id) m ORDER BY 1"
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="MATERIALIZED"):
        sql(join.format("lshdb.documents"))
    materialized = "WITH mine AS MATERIALIZED (SELECT id FROM lshdb.documents) " + join.format("mine")
    assert sql(materialized) == [("a", "b"), ("b", "a")]
