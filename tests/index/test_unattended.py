"""A corpus that only SQL writes stays small, and its clusters expire at an even cost."""

import psycopg
import pytest
from psycopg import IsolationLevel, errors
from psycopg.conninfo import make_conninfo

import lshdb
from lshdb.index.postings import store
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually, in_time

ADD = "SELECT lshdb.add('texts', n, md5(n::text)) FROM generate_series(%s::integer, %s) n"
REMOVE = "SELECT lshdb.remove('texts', n) FROM generate_series(%s::integer, %s) n"
SPENT = "SELECT count(*) FROM lshdb.pending_postings WHERE sketch IS NULL"
# The pages of lshdb's tables and indexes that this transaction has read. Unlike seconds, they do not vary.
READS = (
    "SELECT sum(pg_stat_get_xact_blocks_fetched(oid))::bigint FROM pg_class WHERE relnamespace = 'lshdb'::regnamespace"
)


def one(connection, statement, *parameters):
    return connection.execute(statement, parameters or None).fetchone()[0]


@pytest.fixture
def alone(empty_url):
    """A database of its own, so that its tables hold nothing but this test's rows."""
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url, autocommit=True) as connection:
        db.create("texts")
        yield db, connection


def let_upkeep_run(connection):
    """Removing what is not there is a write too, and one in 251 does the upkeep."""
    connection.execute("SELECT lshdb.remove('texts', 'nobody'::text) FROM generate_series(1, 251)")


@pytest.mark.parametrize("level", ["read committed", "repeatable read", "serializable"])
def test_spent_locks_and_counter_deltas_do_not_pile_up(alone, level):
    db, connection = alone
    connection.execute(f"SET default_transaction_isolation = '{level}'")
    for first in range(0, 600, 50):
        connection.execute(ADD, [first, first + 49])
        connection.execute(REMOVE, [first - 50, first - 1])
    let_upkeep_run(connection)
    assert one(connection, SPENT) == 1  # that of the last transaction
    assert one(connection, "SELECT count(*) FROM lshdb.counter_deltas") <= 251
    assert (len(db["texts"]), db.check()) == (50, [])


def test_the_writes_of_one_collection_also_sweep_the_others(alone):
    db, connection = alone
    db.create("quiet").add({"a": "some words"})
    let_upkeep_run(connection)
    assert one(connection, SPENT) == 1


@pytest.mark.parametrize("obstacle", ["LOCK TABLE lshdb.removed", "SET TRANSACTION READ ONLY"])
def test_the_upkeep_never_holds_a_commit_up_or_fails_it(alone, empty_url, obstacle):
    db, _ = alone
    with psycopg.connect(empty_url) as other, psycopg.connect(empty_url) as writer:
        writer.execute("SELECT lshdb.add('texts', 1, ''::text) FROM generate_series(1, 251)")
        (other if "LOCK" in obstacle else writer).execute(obstacle)
        in_time(writer.commit)
    assert len(db["texts"]) == 1


def test_no_other_table_can_borrow_the_upkeeps_rights(alone):
    _, connection = alone
    connection.execute("CREATE TABLE mine (generation integer, write_number bigint)")
    connection.execute("CREATE TRIGGER t AFTER INSERT ON mine FOR EACH ROW EXECUTE FUNCTION lshdb._keep_up()")
    with pytest.raises(errors.InsufficientPrivilege):
        connection.execute("INSERT INTO mine VALUES (1, 1)")


def test_a_spent_lock_stays_for_as_long_as_a_snapshot_misses_it(alone, empty_url):
    _, connection = alone
    connection.execute("SELECT lshdb.add('texts', 'a'::text, %s::text)", [sentence(1)])
    with psycopg.connect(empty_url) as late:
        late.isolation_level = IsolationLevel.REPEATABLE_READ
        late.execute("SELECT")
        connection.execute("SELECT lshdb.remove('texts', 'a'::text)")
        let_upkeep_run(connection)
        with pytest.raises(errors.SerializationFailure):
            late.execute("SELECT lshdb.add('texts', 'b'::text, %s::text)", [sentence(1, 41)])


def test_a_long_transaction_holds_no_spent_lock_of_anothers(alone, empty_url):
    _, connection = alone
    connection.execute(ADD, [1, 1])
    with psycopg.connect(empty_url) as long:
        let_upkeep_run(long)
        connection.execute("SET lock_timeout = '2s'")
        assert one(connection, REMOVE, 1, 1)


def test_the_runs_of_a_load_go_once_its_documents_have(alone):
    db, connection = alone
    db["texts"].add((number, sentence(number)) for number in range(400))
    connection.execute(REMOVE, [0, 398])
    let_upkeep_run(connection)
    assert [match.id for match in db["texts"].search(sentence(399))] == ["399"]

    connection.execute(REMOVE, [399, 399])
    connection.execute(ADD, [400, 409])

    def are_gone():
        let_upkeep_run(connection)
        return not connection.execute("SELECT FROM lshdb.runs UNION SELECT FROM lshdb.postings").fetchall()

    eventually(are_gone)
    assert (one(connection, "SELECT count(*) FROM lshdb.removed"), db.check()) == (0, [])


def test_pythons_small_writes_get_packed_under_repeatable_read(alone, empty_url):
    _, connection = alone
    connection.execute("CREATE OR REPLACE FUNCTION lshdb._most_pending() RETURNS integer LANGUAGE sql RETURN 100")
    with lshdb.connect(make_conninfo(empty_url, options=r"-c default_transaction_isolation=repeatable\ read")) as db:
        for number in range(260):
            db["texts"].add({number: sentence(number)})
        eventually(lambda: one(connection, "SELECT count(*) FROM lshdb.runs"))


@pytest.mark.parametrize("options", [{}, {"passages": True}])
@pytest.mark.parametrize("job", ["vacuum", "load"])
def test_a_long_backlog_is_packed_in_steps_between_which_writers_go_on(db, sql, monkeypatch, options, job):
    texts = db.create("texts", **options)
    documents = oracle.texts(80)
    for document in documents.items():
        sql("SELECT lshdb.add('texts', %s::text, %s::text)", *document)
    monkeypatch.setattr(store, "MOST_IN_ONE_FLUSH", 300)
    monkeypatch.setattr(store, "_POSTINGS_IN_A_STEP", 200)
    next_step = store.next_step
    steps = []

    def with_a_removal_meanwhile(session, generation):
        step = next_step(session, generation)
        if step:
            steps.append(step)
            ((key,),) = sql("SELECT min(id) FROM lshdb.documents WHERE sketch = %s", step.last)
            sql("SELECT lshdb.remove('texts', %s::text)", key)
            del documents[key]
        return step

    monkeypatch.setattr(store, "next_step", with_a_removal_meanwhile)
    if job == "vacuum":
        db.vacuum()
    else:
        more = {f"more-{number}": sentence(number) for number in range(20)}
        texts.add(more)
        documents |= more
    fresh = db.create("fresh", **options)
    fresh.add(documents)
    assert len(steps) > 2
    assert (oracle.state(texts), db.check()) == (oracle.state(fresh), [])


def pages_for_each(connection, statements):
    """In one transaction: the mean of the first fifth, and that of the fourth fifth."""
    read = []
    with connection.transaction():
        for statement in statements:
            read.append(one(connection, READS))
            with connection.transaction():
                connection.execute(statement)
    fifth = len(read) // 5
    return (read[fifth] - read[0]) / fifth, (read[4 * fifth] - read[3 * fifth]) / fifth


@pytest.mark.parametrize("ending", ["n{}", ""], ids=["near-copies", "exact copies"])
def test_the_oldest_member_of_a_large_cluster_goes_without_reading_the_others(alone, ending):
    db, connection = alone
    pages = []
    for first, count in [(0, 400), (1000, 4000)]:
        db["texts"].add((first + n, f"{sentence(count)} {ending.format(n)}") for n in range(count))
        pages.append(pages_for_each(connection, [REMOVE % (first + n, first + n) for n in range(100)]))
    assert max(pages[1]) < 1.5 * min(pages[0])
    assert {(member.cluster, member.size) for member in db["texts"].clusters()} == {("100", 300), ("1100", 3900)}


def test_no_member_of_a_cluster_that_sql_has_built_holds_most_of_its_links(alone):
    _, connection = alone
    connection.execute("SELECT lshdb.add('texts', n, %s || ' n' || n) FROM generate_series(1, 1000) n", [sentence(1)])
    most = "SELECT max(count) FROM (SELECT count(*) FROM lshdb.links GROUP BY other) AS counts"
    assert one(connection, most) < 500
    connection.execute(REMOVE, [1, 3])
    assert one(connection, "SELECT count(*) FROM lshdb.links WHERE other = (SELECT min(id) FROM lshdb.sketches)") < 3


def test_copies_that_are_added_in_savepoints_leave_one_version_of_each_lock(alone):
    _, connection = alone
    updates = "SELECT pg_stat_get_xact_tuples_updated('lshdb.pending_postings'::regclass)"
    with connection.transaction():
        for number in range(20):
            with connection.transaction():
                connection.execute("SELECT lshdb.add('texts', %s, 'the same text')", [number])
        assert one(connection, updates) == 0
    assert one(connection, "SELECT max(size) FROM lshdb.clusters") == 20


@pytest.mark.parametrize("batch", [1, 30])
def test_a_large_cluster_is_named_after_its_oldest_document_through_copies_edits_and_merges(db, constant, batch):
    constant("most_recounted", 2)
    sets = db.create("sets", unit="item", threshold=0.6)
    generator = oracle.seeded(batch)
    model = {}
    for _ in range(120 if batch == 1 else 12):
        starts = {str(generator.randrange(40)): generator.randrange(9) * 2 for _ in range(batch)}
        changes = {key: list(map(str, range(start, start + 10))) for key, start in starts.items()}
        sets.add(changes)
        model |= changes
        if generator.random() < 0.5:
            gone = list(model)[: max(batch // 10, 1)]
            sets.remove(gone * (1 if batch == 1 else 9))
            model = {key: items for key, items in model.items() if key not in gone}
        assert set(sets.clusters()) == oracle.components(oracle.findable_pairs(model, sets.settings), model)
    assert db.check() == []
