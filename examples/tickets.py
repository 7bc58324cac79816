"""A help desk that refuses a ticket which repeats an earlier one, even when both arrive at once.

pip install starlette uvicorn
LSHDB_DB=postgresql:///helpdesk uvicorn --factory examples.tickets:application
curl localhost:8000/tickets --json '{"text": "The printer on the second floor is out of toner"}'
"""

import os
from contextlib import asynccontextmanager

import psycopg
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import lshdb

CREATE = "CREATE TABLE IF NOT EXISTS tickets (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text)"
INSERT = "INSERT INTO tickets (body) VALUES (:body) RETURNING id"


def application(url=None):
    url = url or os.environ["LSHDB_DB"]
    engine = create_async_engine("postgresql+psycopg://", async_creator=lambda: psycopg.AsyncConnection.connect(url))
    index = lshdb.aio.connect(engine)

    @asynccontextmanager
    async def lifespan(app):
        async with engine.begin() as connection:
            await connection.execute(text(CREATE))
        async with index:
            await index.create("tickets", exist_ok=True, store_text=False)
            yield
        await engine.dispose()

    async def submit(request):
        try:
            body = (await request.json())["text"].replace("\0", "")
        except (ValueError, LookupError, TypeError, AttributeError):
            return JSONResponse({"error": 'Send {"text": "..."}.'}, 422)
        # The row and its entry in the index are one transaction: both are stored, or neither.
        async with engine.connect() as connection, lshdb.aio.connect(connection) as db:
            key = await connection.scalar(text(INSERT), {"body": body})
            result = await db["tickets"].add([(key, body)], skip_duplicates=True)
            for duplicate in result.duplicates:
                return JSONResponse({"duplicate_of": int(duplicate.duplicate_of)}, 409)
            await connection.commit()
        return JSONResponse({"id": key}, 201)

    async def similar(request):
        matches = await index["tickets"].search(request.query_params.get("text", ""), limit=10)
        return JSONResponse([{"id": int(match.id), "similarity": match.similarity} for match in matches])

    routes = [Route("/tickets", submit, methods=["POST"]), Route("/similar", similar)]
    return Starlette(routes=routes, lifespan=lifespan)
