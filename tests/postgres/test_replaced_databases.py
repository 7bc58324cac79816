"""A ``Collection`` that outlives its database means its own collection, or none."""

from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import lshdb
from tests import oracle
from tests.oracle import sentence
from tests.servers import scratch_database


@pytest.fixture
def replaced(private_url, empty_url):
    """Gives the URL of another database, a copy of which then takes the place of ``empty_url``."""

    @contextmanager
    def replacing():
        with scratch_database(private_url) as other, psycopg.connect(private_url, autocommit=True) as superuser:
            yield other
            old, new = conninfo_to_dict(empty_url), conninfo_to_dict(other)
            superuser.execute(f"DROP DATABASE {old['dbname']} WITH (FORCE)")
            superuser.execute(f"CREATE DATABASE {old['dbname']} TEMPLATE {new['dbname']} OWNER {old['user']}")
            with psycopg.connect(private_url, dbname=old["dbname"], autocommit=True) as inside:
                inside.execute(f"REASSIGN OWNED BY {new['user']} TO {old['user']}")
            superuser.execute(f"ALTER DATABASE {new['dbname']} OWNER TO {new['user']}")

    return replacing


def test_an_old_collection_object_never_uses_the_one_that_now_has_its_number(empty_url, replaced):
    uses = [
        lambda mine: mine.search(sentence(1)),
        lambda mine: mine.similar_to("a"),
        lambda mine: mine.get(["a"]),
        lambda mine: mine.add({"a": "overwritten"}),
        lambda mine: mine.add({"a": "overwritten", "b": "added"}),
        lambda mine: mine.add(oracle.texts(20)),
        lambda mine: mine.update("a", {"n": 1}),
        lambda mine: mine.remove("a"),
    ]
    with lshdb.connect(empty_url) as db:
        mine = db.create("mine")
        with replaced() as other, lshdb.connect(other) as theirs:
            theirs.create("theirs").add({"a": sentence(1)})
        for use in uses:
            with pytest.raises(lshdb.NotFoundError, match="mine"):
                use(mine)
        assert [(document.text, document.metadata) for document in db["theirs"]] == [(sentence(1), {})]
        db.create("mine").add({"own": sentence(1)})
        assert mine.search(sentence(1)) == [("own", 1, {})]


def test_no_stale_filter_lets_copies_through_the_gate(empty_url, replaced, packed):
    def documents(name):
        return {f"{name}{number}": sentence(f"{name}{number}") for number in range(100)}

    with lshdb.connect(empty_url) as db:
        texts = db.create("texts")
        texts.add(documents("old"))
        with replaced() as other, lshdb.connect(other) as theirs:
            theirs.create("texts").add(documents("new"))
        copies = {f"copy of {key}": text for key, text in documents("new").items()}
        assert texts.add(copies, skip_duplicates=True).added == 0
