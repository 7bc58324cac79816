"""What people's verdicts mean for a batch.

A verdict is about two texts. So it *holds* for a record whose text is the one that was judged, and the gate then spares
the record from being refused for the other document. A record with another text makes the verdict lapse.
"""

from collections import defaultdict

from lshdb.index import reviews
from lshdb.index.generations import Generation
from lshdb.index.reviews import Verdict
from lshdb.index.write.batches import Batch, sql_digest
from lshdb.postgres.session import Session

Different = dict[str, set[str]]  # for a record's id, the ids that it was judged different from


def different(session: Session, generation: Generation, batch: Batch) -> Different:
    """By the verdicts that hold for the batch's records."""
    verdicts, digests = _verdicts_and_digests(session, generation, batch)
    others: Different = defaultdict(set)
    for verdict in verdicts:
        if verdict.verdict == "different" and verdict.digest in digests[verdict.id]:
            others[verdict.id].add(verdict.other)
    return dict(others)


def lapse(session: Session, generation: Generation, batch: Batch) -> None:
    """Delete the verdicts that do not hold for the batch's records, which are being stored."""
    verdicts, digests = _verdicts_and_digests(session, generation, batch)
    changed = {verdict.id: digests[verdict.id] for verdict in verdicts if verdict.digest not in digests[verdict.id]}
    if changed:
        reviews.lapse(session, generation, changed)


def _verdicts_and_digests(
    session: Session, generation: Generation, batch: Batch
) -> tuple[list[Verdict], dict[str, tuple[bytes, bytes]]]:
    """The verdicts on the batch's ids. And for those ids, Python's digest of the new text and SQL's."""
    if not reviews.has_any(session, generation):
        return [], {}
    verdicts = reviews.on(session, generation, batch.column("id"))
    judged = {verdict.id for verdict in verdicts}
    records = zip(batch.entries, batch.digests, strict=True)
    return verdicts, {entry.id: (digest[:8], sql_digest(entry.body)) for entry, digest in records if entry.id in judged}
