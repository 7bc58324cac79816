import asyncio
import inspect
from contextlib import asynccontextmanager

import httpx
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool
from sqlalchemy import URL, NullPool
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import lshdb
from examples import tickets
from tests import oracle
from tests.oracle import sentence

TEXTS = oracle.texts(60)
WAITING = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def engine_for(url, driver="psycopg", **options):
    place = conninfo_to_dict(url)
    query = {key: place[key] for key in ("host", "port") if key in place}
    return create_async_engine(
        URL.create(f"postgresql+{driver}", place["user"], place.get("password"), database=place["dbname"], query=query),
        **options,
    )


@asynccontextmanager
async def lending(kind, url):
    """Something that has ``commit`` and ``rollback``."""
    engine = engine_for(url)
    try:
        sqlalchemys = engine.connect() if kind == "connection" else AsyncSession(engine)
        async with await psycopg.AsyncConnection.connect(url) if kind == "psycopg" else sqlalchemys as lent:
            yield lent
    finally:
        await engine.dispose()


async def test_every_method_is_there_with_its_signature():
    for blocking, awaited in [(lshdb.Database, lshdb.aio.Database), (lshdb.Collection, lshdb.aio.Collection)]:
        for name, method in vars(blocking).items():
            if not name.startswith("_"):
                assert getattr(awaited, name).__doc__
                if inspect.isfunction(method):
                    assert inspect.signature(getattr(awaited, name)) == inspect.signature(method)


async def test_the_async_classes_answer_as_the_blocking_classes_do(url, db):
    async with lshdb.aio.connect(url) as adb:
        texts, other = await adb.create("texts"), await adb.create("other")
        blocking = db["texts"]
        assert (await texts.add(TEXTS)).added == 60
        assert (await other.add([("a", TEXTS["d0"]), ("b", TEXTS["d0"])], skip_duplicates=True)).duplicates == [
            ("b", "a", 1)
        ]
        assert await texts.search(TEXTS["d0"]) == blocking.search(TEXTS["d0"]) != []
        assert await texts.search(TEXTS["d0"] + " ," * 20_000) == blocking.search(TEXTS["d0"])
        assert await texts.similar_to("d0", top=3) == blocking.similar_to("d0", top=3)
        assert await texts.search_many(TEXTS.values()) == blocking.search_many(TEXTS.values())
        assert [pair async for pair in texts.pairs()] == list(blocking.pairs()) != []
        assert await texts.pairs(against=other) == list(blocking.pairs(against="other")) != []
        assert [document async for document in texts] == list(blocking)
        assert (await texts["d1"], await texts.get(["d1"])) == (blocking["d1"], [blocking["d1"]])
        assert [name async for name in adb] == ["other", "texts"]
        assert await texts.rebuild(threshold=0.7) == await texts.settings == blocking.settings
        deleted = await texts.dedup(delete=True)
        assert (await texts.remove("d0"), await texts.count()) == (1, 59 - len(deleted))
        assert await adb.check() == []
        with pytest.raises(TypeError, match="async for"):
            assert "d1" in texts
        with pytest.raises(lshdb.UsageError, match="threshold"):
            await texts.pairs(threshold=80)
    with pytest.raises(lshdb.UsageError, match="closed"):
        await texts.count()


async def test_nothing_is_looked_up_before_it_is_used(url, db):
    async with lshdb.aio.connect(url) as adb:
        texts = adb["texts"]
        with pytest.raises(lshdb.NotFoundError):
            await texts.search("text")
        db.create("texts")
        assert await texts.search("text") == []
    with pytest.raises(lshdb.DatabaseError):
        await lshdb.aio.connect(psycopg.conninfo.make_conninfo(url, dbname="absent"))
    with pytest.raises(lshdb.UsageError, match="AsyncConnection"):
        await lshdb.aio.connect(object())


async def test_many_tasks_share_a_few_connections(url, db, sql):
    db.create("texts").add(TEXTS)
    queries = [*TEXTS.values()] * 9
    async with lshdb.aio.connect(
        psycopg.conninfo.make_conninfo(url, application_name="many"), max_connections=5
    ) as adb:
        assert await asyncio.gather(*map(adb["texts"].search, queries)) == db["texts"].search_many(queries)
        assert 1 < sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'many'")[0][0] <= 5


async def test_a_stream_that_is_left_gives_its_connection_back(url, db):
    db.create("texts").add({number: str(number) for number in range(1100)})
    async with lshdb.aio.connect(url, max_connections=4) as adb, asyncio.timeout(8):
        for _ in range(6):
            async for document in adb["texts"]:
                assert document.id == "0"
                break
            async with adb["texts"].documents() as documents:
                assert (await anext(documents)).id == "0"


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("kind", ["own", "psycopg", "engine"])
async def test_cancelling_a_task_cancels_its_statement(url, db, sql, kind, count):
    texts = db.create("texts")
    engine = engine_for(url)
    async with (
        lending("psycopg", url) as lent,
        lshdb.aio.connect({"own": url, "psycopg": lent, "engine": engine}[kind]) as adb,
    ):
        with psycopg.connect(url) as rival:
            rival.execute("SELECT lshdb.add('texts', 0, 'first')")
            adding = asyncio.create_task(adb["texts"].add({number: sentence(number) for number in range(count)}))
            await eventually(lambda: sql(WAITING))
            adding.cancel()
            with pytest.raises(asyncio.CancelledError):
                await adding
            await eventually(lambda: not sql(WAITING))
        assert (await adb["texts"].add({"later": sentence(1)})).added == 1
    await engine.dispose()
    assert [document.text for document in texts] == ["first", sentence(1)]


async def test_a_cancelled_sync_removes_nothing(url, db):
    texts, has_stalled = db.create("texts"), asyncio.Event()
    texts.add(TEXTS)

    async def source():
        for document in list(TEXTS.items())[:50]:
            yield document
        has_stalled.set()
        await asyncio.Event().wait()

    async with lshdb.aio.connect(url) as adb:
        syncing = asyncio.create_task(adb["texts"].sync(source()))
        await has_stalled.wait()
        syncing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await syncing
    assert len(texts) == 60


@pytest.mark.parametrize("kind", ["psycopg", "connection", "session"])
async def test_an_async_write_joins_the_callers_transaction(url, db, kind):
    texts = db.create("texts")
    async with lending(kind, url) as lent, lshdb.aio.connect(lent) as adb:
        await adb["texts"].add({"undone": sentence(1)})
        await adb["texts"].add(TEXTS)
        assert await adb["texts"].pairs() != []
        await lent.rollback()
        await asyncio.gather(*(adb["texts"].add({key: sentence(1)}) for key in "abc"))
        assert (len(await adb["texts"].search(sentence(1))), len(texts)) == (3, 0)
        await lent.commit()
    assert [document.id for document in texts] == ["a", "b", "c"]


async def test_a_source_may_read_through_the_callers_connection(url, db):
    db.create("texts")
    async with lending("psycopg", url) as lent, lshdb.aio.connect(lent) as adb, asyncio.timeout(20):

        async def source():
            for number in range(30):
                yield await (await lent.execute("SELECT %s, %s", [number, sentence(number)])).fetchone()

        assert (await adb["texts"].add(source(), batch_size=20)).added == 30


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
async def test_an_engine_gives_connections_that_commit(url, db, driver):
    texts, engine = db.create("texts"), engine_for(url, driver)
    async with lshdb.aio.connect(engine) as adb:
        await asyncio.gather(*(adb["texts"].add({number: sentence(number)}) for number in range(8)))
        await adb["texts"].add(TEXTS)
        assert len(texts) == 68
    await engine.dispose()


async def test_the_example_application_lets_one_of_a_double_submit_in(url, db, sql):
    app = tickets.application(url)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://tickets.test")
    try:
        async with app.router.lifespan_context(app), client:
            answers = await asyncio.gather(
                *(client.post("/tickets", json={"text": sentence(1, n)}) for n in range(80, 86))
            )
            assert sorted(answer.status_code for answer in answers) == [201] + [409] * 5
            ((key,),) = sql("SELECT id FROM tickets")
            assert {answer.json().get("duplicate_of", key) for answer in answers} == {key}
            assert [
                match["id"] for match in (await client.get("/similar", params={"text": sentence(1, 80)})).json()
            ] == [key]
            assert (await client.post("/tickets", json=["no text"])).status_code == 422
        assert [document.id for document in db["tickets"]] == [str(key)]
    finally:
        sql("DROP TABLE IF EXISTS tickets")


async def test_more_streams_than_connections_wait_their_turn(url, db):
    db.create("texts").add({number: str(number) for number in range(1500)})

    async def read_and_count(texts):
        return [await texts.count() async for document in texts if document.id == "0"]

    async with lshdb.aio.connect(url, max_connections=6) as adb, asyncio.timeout(25):
        assert list(map(len, await asyncio.gather(*(adb["texts"].documents() for _ in range(30))))) == [1500] * 30
        assert await asyncio.gather(*(read_and_count(adb["texts"]) for _ in range(12))) == [[1500]] * 12


async def test_more_rebuilds_than_connections_wait_their_turn(url, db):
    for name in "abcdef":
        db.create(name).add({"a": sentence(1)})
    async with lshdb.aio.connect(url, max_connections=4) as adb, asyncio.timeout(60):
        rebuilt = await asyncio.gather(*(adb[name].rebuild(threshold=0.5) for name in "abcdef"))
    assert [settings.threshold for settings in rebuilt] == [0.5] * 6


async def test_an_engine_on_psycopgs_pool_gets_its_connections_back_as_they_came(url, db):
    async with AsyncConnectionPool(url, min_size=2, close_returns=True, open=False, timeout=5) as pool:
        engine = create_async_engine("postgresql+psycopg://", poolclass=NullPool, async_creator=pool.getconn)
        async with lshdb.aio.connect(engine) as adb:
            texts = await adb.create("texts")
            await texts.add(TEXTS)
            await asyncio.gather(*(texts.search(text) for text in TEXTS.values()))
            await texts.rebuild(threshold=0.5)
            await adb.vacuum()
        async with pool.connection() as first, pool.connection() as second:
            assert not (first.autocommit or second.autocommit)


async def test_the_callers_connection_sets_up_the_schema_and_copies_between_collections(empty_url):
    async with lending("psycopg", empty_url) as lent, lshdb.aio.connect(lent) as adb, asyncio.timeout(60):
        first, second = await adb.create("first"), await adb.create("second")
        await first.add(TEXTS)
        assert (await second.add((document.id, document.text) async for document in first)).added == 60
        assert (await adb.sql("SELECT 7")).rows == [(7,)]


async def test_the_sources_of_as_many_calls_as_may_run_can_call_lshdb(url, db):
    db.create("texts").add({"a": sentence(1)})
    all_have_begun = asyncio.Barrier(4)

    async def source(number):
        await all_have_begun.wait()
        yield number, (await adb["texts"]["a"]).text

    async with lshdb.aio.connect(url, max_connections=4) as adb, asyncio.timeout(20):
        await asyncio.gather(*(adb["texts"].add(source(number)) for number in range(4)))
    assert len(db["texts"]) == 5


async def test_a_task_that_is_cancelled_while_it_waits_for_a_connection_writes_nothing(url, db):
    db.create("texts").add({"a": sentence(1)})
    engine = engine_for(url, pool_size=1, max_overflow=0)
    async with lshdb.aio.connect(engine) as adb, asyncio.timeout(20):
        await adb["texts"].count()
        async with engine.connect():
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(adb["texts"].remove("a"), 0.2)
        assert await adb["texts"].count() == 1
    await engine.dispose()


def test_an_engine_may_serve_one_event_loop_after_another(url, db):
    db.create("texts")
    engine = engine_for(url)

    async def count():
        async with lshdb.aio.connect(engine) as adb:
            return await adb["texts"].count()

    assert [asyncio.run(count()) for _ in range(2)] == [0, 0]
    asyncio.run(engine.dispose())
