"""``update``: a change to one document's metadata, as a small write."""

from collections.abc import Mapping
from typing import Any

from lshdb.errors import UsageError
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly
from lshdb.jobs.pipeline.upkeep import flush_later
from lshdb.records.metadata import as_metadata


def update(snapshots: Snapshots, key: str, metadata: Any) -> bool:
    if not isinstance(metadata, Mapping):
        raise UsageError(f'The metadata must be a dictionary such as {{"status": "closed"}}, not {metadata!r}.')
    with snapshots.connections.session() as session:
        snapshots.generation, changed, needs_flush = singly.amend(
            session, snapshots.generation, key, as_metadata(metadata)
        )
    if needs_flush:
        flush_later(snapshots.connections, snapshots.generation)
    return bool(changed)
