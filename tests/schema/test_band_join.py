"""The join across bands, as analysts write it."""

from collections import Counter

import psycopg
import pytest

import lshdb
from tests import oracle

BANDS = "SELECT hash FROM lshdb.documents JOIN lshdb.bands USING (sketch) WHERE collection = 'texts' AND id = 'd7'"
CANDIDATES = "SELECT other, shared_bands FROM lshdb.candidates WHERE collection = 'texts' AND id = 'd7'"


@pytest.mark.parametrize("scope", [None, ["tenant"]])
def test_the_candidates_are_the_documents_that_agree_on_a_band(db, sql, packed, scope):
    texts = db.create("texts", scope=scope)
    records = [(key, text, {"tenant": number % 2}) for number, (key, text) in enumerate(oracle.texts(60).items())]
    texts.add([*records[:58], ("blank", "", {"tenant": 0})])
    for record in records[58:]:
        texts.add([record])
    texts.remove("d3")
    db.create("others").add(records)

    rows = texts.settings.rows
    tenant = {key: metadata["tenant"] if scope else 0 for key, _, metadata in records}
    bands = {
        key: {(tenant[key], start, *signature[start : start + rows]) for start in range(0, len(signature), rows)}
        for key, signature in texts.signatures()
        if key != "blank"
    }
    expected = {(a, b): len(bands[a] & bands[b]) for a in bands for b in bands if a != b and bands[a] & bands[b]}
    found = sql("SELECT id, other, shared_bands FROM lshdb.candidates WHERE collection = 'texts'")
    assert sorted(found) == sorted((*pair, count) for pair, count in expected.items()) != []

    hashes = sql("SELECT id, hash FROM lshdb.documents JOIN lshdb.bands USING (sketch) WHERE collection = 'texts'")
    assert Counter((a, b) for a, ours in hashes for b, theirs in hashes if a != b and ours == theirs) == expected


def test_one_documents_bands_and_candidates_read_few_pages(empty_url):
    """The database is new, since a shared one has the planner's statistics of whichever test came before."""
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url, autocommit=True) as analyst:
        db.create("others").add(oracle.texts(900, seed=1))
        texts = db.create("texts")
        for start in range(0, 9000, 900):  # Each load is too small to be followed by an ANALYZE.
            texts.add((f"filler {number}", oracle.sentence(number)) for number in range(start, start + 900))
        texts.add(oracle.texts(20))
        for statement in (BANDS, CANDIDATES):
            assert analyst.execute(statement).fetchall()  # This also reads the catalogs, which would count below.
            (explained,) = analyst.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}").fetchone()
            plan = explained[0]["Plan"]
            assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 300
