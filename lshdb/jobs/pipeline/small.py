"""A few documents go to the server in one statement, and share the collection with other such writers."""

from lshdb.index.generations import Generation
from lshdb.index.write import singly
from lshdb.index.write.batches import Batch
from lshdb.index.write.singly import Written
from lshdb.jobs.pipeline.upkeep import flush_later
from lshdb.postgres.connecting.connections import Connections


def write(connections: Connections, generation: Generation, batch: Batch, originals: str | None) -> Written | None:
    """None if they must be written as a batch after all."""
    if not singly.suits(batch.entries):
        return None
    with connections.session() as session:
        written = singly.write(session, generation, batch, originals)
    if written and written.needs_flush:
        flush_later(connections, written.generation)
    return written
